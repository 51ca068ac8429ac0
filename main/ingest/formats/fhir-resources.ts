// The FHIR R4 types that an import reads, and the resolution of references within a Bundle.
import type { NoteAttachment } from "./source-table.ts";

interface FhirPeriod {
  start?: string;
  end?: string;
}

interface FhirCoding {
  system?: string;
  code?: string;
  display?: string;
}

export interface FhirCodeableConcept {
  coding?: FhirCoding[];
  text?: string;
}

interface FhirReference {
  reference?: string;
  identifier?: { value?: string };
  display?: string;
}

interface FhirExtension {
  url?: string;
  valueString?: string;
  extension?: FhirExtension[];
}

/** The elements that are read, of all resource types. Input is not validated: a resource whose shape causes an error is rejected. */
export interface FhirResource extends NoteAttachment {
  resourceType?: string;
  id?: string;
  status?: string;
  subject?: FhirReference;

  // Bundle
  entry?: { fullUrl?: string; resource?: FhirResource }[];

  // DocumentReference
  docStatus?: string;
  date?: string;
  type?: FhirCodeableConcept;
  content?: { attachment?: NoteAttachment & { url?: string; creation?: string } }[];
  contained?: FhirResource[];
  context?: { encounter?: FhirReference[] };

  // Encounter
  /** A list of concepts since R5. */
  class?: FhirCoding | { coding?: FhirCoding[] }[];
  period?: FhirPeriod;
  /** R5's name for `period`. */
  actualPeriod?: FhirPeriod;
  priority?: FhirCodeableConcept;
  reasonCode?: FhirCodeableConcept[];
  diagnosis?: { condition?: FhirReference; rank?: number }[];
  hospitalization?: { dischargeDisposition?: FhirCodeableConcept };
  serviceProvider?: FhirReference;

  // Patient
  birthDate?: string;
  deceasedDateTime?: string;
  gender?: string;
  extension?: FhirExtension[];
  link?: { other?: FhirReference; type?: string }[];

  // Condition
  code?: FhirCodeableConcept;
  encounter?: FhirReference;
  verificationStatus?: FhirCodeableConcept;
  /** Not a FHIR element: the Condition's rank in the Encounter that lists it. */
  rank?: number;
}

export interface NumberedResource {
  /** The 1-based number of its line, or of its entry in a Bundle. */
  rowNumber: number;
  /** Undefined if the line is not a JSON object. */
  resource: FhirResource | undefined;
}

/** Returns the ID in a reference such as "Patient/12/_history/3" or "urn:uuid:12". */
function parseReferenceId(reference: string | undefined): string | undefined {
  return reference
    ?.replace(/\/_history\/.*/, "")
    .split(/[/:|]/)
    .at(-1);
}

export function getReferencedId(link: FhirReference | undefined): string | undefined {
  return parseReferenceId(link?.reference) ?? link?.identifier?.value;
}

/** In other resource types, an element with the same name can be something other than a list. */
function toList<Item>(element: Item[] | undefined): Item[] {
  return Array.isArray(element) ? element : [];
}

/** Replaces each reference to a Bundle entry's `fullUrl`, which need not end in the resource's ID, by that ID. */
function resolveFullUrls(resource: FhirResource, idsByUrl: Map<string | undefined, string | undefined>): void {
  const { subject, encounter, context, diagnosis = [], link, content } = resource;
  const links = [
    subject,
    encounter,
    context?.encounter?.[0],
    ...diagnosis.map(({ condition }) => condition),
    ...toList(link).map(({ other }) => other),
  ];
  for (const target of links)
    if (target?.reference) target.reference = idsByUrl.get(target.reference) ?? target.reference;
  for (const { attachment } of toList(content)) {
    if (attachment?.url && idsByUrl.has(attachment.url)) attachment.url = `Binary/${idsByUrl.get(attachment.url)}`;
  }
}

/** An entry of `Encounter.diagnosis`. */
export interface EncounterDiagnosis {
  conditionId: string;
  encounterId: string | undefined;
  rank: number | undefined;
}

export function listEncounterDiagnoses({ resourceType, id, diagnosis }: FhirResource): EncounterDiagnosis[] {
  if (resourceType !== "Encounter") return [];
  return toList(diagnosis).map(({ condition, rank }) => ({
    conditionId: getReferencedId(condition) ?? "",
    encounterId: id,
    rank,
  }));
}

/** Returns a copy of `condition` for each Encounter that lists it, and itself if it has an encounter of its own or no copy. */
export function expandCondition(condition: FhirResource, diagnoses: EncounterDiagnosis[] = []): FhirResource[] {
  const copies = diagnoses.map(({ encounterId, rank }) => ({
    ...condition,
    encounter: { reference: encounterId },
    rank,
  }));
  return condition.encounter || copies.length === 0 ? [condition, ...copies] : copies;
}

/** Returns a list for each resource of a Bundle. */
function expandConditions(resources: FhirResource[]): FhirResource[][] {
  const diagnosesByConditionId = Map.groupBy(
    resources.flatMap(listEncounterDiagnoses),
    ({ conditionId }) => conditionId,
  );
  return resources.map((resource) =>
    resource.resourceType === "Condition" && resource.id
      ? expandCondition(resource, diagnosesByConditionId.get(resource.id))
      : [resource],
  );
}

/** Returns the resources in a Bundle, recursively, or else `resource` itself. */
export function flattenBundle(resource: FhirResource | undefined, rowNumber: number): NumberedResource[] {
  if (resource?.resourceType !== "Bundle") return [{ rowNumber, resource }];
  const entries = (resource.entry ?? []).map((entry) => ({
    fullUrl: entry.fullUrl,
    resource: { id: parseReferenceId(entry.fullUrl), ...entry.resource },
  }));
  const idsByUrl = new Map(entries.map((entry) => [entry.fullUrl, entry.resource.id]));
  const resources = entries.map((entry) => entry.resource);
  for (const entryResource of resources) resolveFullUrls(entryResource, idsByUrl);
  return expandConditions(resources).flatMap((copies, index) =>
    copies.flatMap((copy) => flattenBundle(copy, index + 1)),
  );
}

/** Returns the old and the new ID for each link that makes two Patient resources one person. */
export function listPatientLinks({ id, link }: FhirResource): [oldId: string, newId: string][] {
  return toList(link).flatMap(({ other, type }): [string, string][] => {
    const otherId = getReferencedId(other);
    if (!id || !otherId || other?.reference?.includes("RelatedPerson")) return [];
    return [type === "replaces" ? [otherId, id] : [id, otherId]];
  });
}
