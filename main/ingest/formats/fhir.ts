// Converts FHIR resources to tables, one for each resource type.
import { RecordRejectedError, toRejection } from "../import-issue.ts";
import { isIcdSystem } from "../parsing/diagnosis-codes.ts";
import { extractAttachmentText, findDocumentFormat, PLAIN_TEXT_FORMAT } from "./documents.ts";
import {
  expandCondition,
  type FhirCodeableConcept,
  type FhirResource,
  flattenBundle,
  getReferencedId,
  listPatientLinks,
  type NumberedResource,
} from "./fhir-resources.ts";
import type { NoteAttachment, SourceRow, SourceTable, TableReadOptions } from "./source-table.ts";

export const FHIR_BINARY_FORMAT = "FHIR Binary";

/** Below 1, because a rendering in another format can add a heading or page numbers. */
const MIN_SHARED_WORD_FRACTION = 0.8;

type LoadedAttachment = NoteAttachment & { data: string };
type ColumnReader = (resource: FhirResource, options: TableReadOptions) => string | undefined | Promise<string>;

const getConceptCode = (concept?: FhirCodeableConcept) => concept?.coding?.[0]?.code ?? concept?.text;

function joinIcdCodes(concepts: (FhirCodeableConcept | undefined)[]): string {
  return concepts
    .flatMap((concept) => concept?.coding ?? [])
    .flatMap(({ system, code }) => (isIcdSystem(system) ? [code] : []))
    .join(" ");
}

function isNearDuplicate(firstText: string, secondText: string): boolean {
  const collectWords = (text: string) => new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu));
  const firstWords = collectWords(firstText);
  const secondWords = collectWords(secondText);
  return (
    firstWords.intersection(secondWords).size >= MIN_SHARED_WORD_FRACTION * Math.max(firstWords.size, secondWords.size)
  );
}

/** Returns the attachments whose data is in the export: inline, in a contained resource, or in a Binary resource. */
async function loadAttachments(
  { content = [], contained = [] }: FhirResource,
  { findBinary }: TableReadOptions,
): Promise<LoadedAttachment[]> {
  const attachments: LoadedAttachment[] = [];
  for (const { attachment = {} } of content) {
    const binaryId = attachment.url?.match(/(?:^|\/)Binary\/([^/?]+)/)?.[1];
    const containedResource = contained.find((resource) => `#${resource.id}` === attachment.url);
    let payload: NoteAttachment | undefined = attachment.data ? attachment : containedResource;
    if (!payload && binaryId) payload = await findBinary?.(binaryId);
    if (payload?.data)
      attachments.push({ data: payload.data, contentType: payload.contentType || attachment.contentType });
  }
  return attachments;
}

/** Joins the attachments in the preferred format, which is plain text if present, and any others that are not copies of them. */
async function extractNoteText(resource: FhirResource, options: TableReadOptions): Promise<string> {
  const attachments = await loadAttachments(resource, options);
  if (attachments.length === 0) {
    throw new RecordRejectedError(
      "no text",
      "The note has only a URL, which Triptych never fetches. Ask for an export with the text in it, or import it together with its Binary resources.",
    );
  }
  const formats = attachments.map(({ contentType }) => findDocumentFormat(contentType));
  const preferredFormat = formats.includes(PLAIN_TEXT_FORMAT) ? PLAIN_TEXT_FORMAT : formats.find(Boolean);
  const { preferred = [], others = [] } = Object.groupBy(attachments, (_, index) =>
    formats[index] === preferredFormat ? "preferred" : "others",
  );

  const parts = new Set<string>();
  for (const { data, contentType } of preferred) parts.add(await extractAttachmentText(data, contentType));
  for (const { data, contentType } of others) {
    const text = await extractAttachmentText(data, contentType).catch(toRejection);
    if (text instanceof RecordRejectedError) {
      // An attachment without text is assumed to be an image of the note.
      if (text.kind === "no text") continue;
      throw text;
    }
    const isCopy = [...parts, [...parts].join(" ")].some((part) => isNearDuplicate(part, text));
    if (!isCopy) parts.add(text);
  }
  return [...parts].filter((part) => part.trim()).join("\n\n");
}

function getEncounterClass({ status, class: encounterClass }: FhirResource): string | undefined {
  // An encounter that did not take place must not count as a readmission.
  if (/cancelled|error|planned/.test(status ?? "")) return status;
  return (Array.isArray(encounterClass) ? encounterClass[0]?.coding?.[0] : encounterClass)?.code;
}

/** The columns of each resource type's table. */
const COLUMN_READERS: Record<string, Record<string, ColumnReader>> = {
  Binary: { id: ({ id }) => id, content_type: ({ contentType }) => contentType, data: ({ data }) => data },
  DocumentReference: {
    note_id: ({ id }) => id,
    patient_id: ({ subject }) => getReferencedId(subject),
    encounter_id: ({ context }) => getReferencedId(context?.encounter?.[0]),
    filed: ({ date, content }) => date ?? content?.map(({ attachment }) => attachment?.creation).find(Boolean),
    note_type: ({ type }) =>
      [type?.text, ...(type?.coding ?? []).flatMap(({ code, display }) => [code, display])].filter(Boolean).join(" "),
    note_status: ({ status, docStatus }) => [status, docStatus].filter(Boolean).join(" "),
    text: extractNoteText,
  },
  Encounter: {
    encounter_id: ({ id }) => id,
    patient_id: ({ subject }) => getReferencedId(subject),
    encounter_class: getEncounterClass,
    admit_time: ({ period, actualPeriod }) => (period ?? actualPeriod)?.start,
    discharge_time: ({ period, actualPeriod }) => (period ?? actualPeriod)?.end,
    discharge_disposition: ({ hospitalization }) => getConceptCode(hospitalization?.dischargeDisposition),
    admission_type: ({ priority }) => getConceptCode(priority),
    site: ({ serviceProvider }) => serviceProvider?.display,
    icd: ({ reasonCode = [] }) => joinIcdCodes(reasonCode),
  },
  Patient: {
    patient_id: ({ id }) => id,
    // FHIR allows a year, or a year and month, as a birth date.
    birth_date: ({ birthDate }) => (birthDate?.length === 10 ? birthDate : undefined),
    birth_year: ({ birthDate }) => birthDate?.slice(0, 4),
    death_date: ({ deceasedDateTime }) => deceasedDateTime,
    sex: ({ gender }) => gender,
    race: ({ extension }) =>
      extension?.find(({ url }) => url?.endsWith("us-core-race"))?.extension?.find(({ url }) => url === "text")
        ?.valueString,
  },
  Condition: {
    encounter_id: ({ encounter }) => getReferencedId(encounter),
    patient_id: ({ subject }) => getReferencedId(subject),
    diagnosis_rank: ({ rank }) => rank?.toString(),
    icd: ({ code, verificationStatus }) =>
      /refuted|error/.test(getConceptCode(verificationStatus) ?? "") ? "" : joinIcdCodes([code]),
  },
};

async function convertToRow(
  { rowNumber, resource }: NumberedResource,
  readers: ColumnReader[],
  options: TableReadOptions,
): Promise<SourceRow> {
  const cells: string[] = [];
  try {
    if (!resource) throw new RecordRejectedError("malformed row", "The line is not a JSON object.");
    for (const readColumn of readers) cells.push(String((await readColumn(resource, options)) ?? ""));
    return { rowNumber, cells };
  } catch (error) {
    // If only the last column failed, such as a note's text, the other cells still identify the record.
    const hasOtherCells = cells.length === readers.length - 1;
    return { rowNumber, cells: hasOtherCells ? [...cells, ""] : [], rejection: toRejection(error) };
  }
}

interface FhirRecord {
  rowNumber: number;
  value: FhirResource | undefined;
}

/** Returns the resources of `records`. A Condition that its own Bundle does not assign to an Encounter is looked up in all files. */
async function listResources(records: FhirRecord[], { findDiagnoses }: TableReadOptions): Promise<NumberedResource[]> {
  const resources: NumberedResource[] = [];
  for (const record of records) {
    for (const { rowNumber, resource } of flattenBundle(record.value, record.rowNumber)) {
      const isUnresolved = resource?.resourceType === "Condition" && (resource === record.value || !resource.encounter);
      const copies =
        isUnresolved && resource.id ? expandCondition(resource, await findDiagnoses?.(resource.id)) : [resource];
      for (const copy of copies) resources.push({ rowNumber, resource: copy });
    }
  }
  return resources;
}

/** Yields a table for each resource type, and one for the links between patients. An unsupported type's table has no columns. */
export async function* readFhirTables(
  file: string,
  records: FhirRecord[],
  options: TableReadOptions,
): AsyncGenerator<SourceTable, void> {
  const allResources = await listResources(records, options);
  if (options.consumeFhirResource) {
    for (const { resource } of allResources) options.consumeFhirResource(resource ?? {});
    return;
  }
  // A malformed line is reported in the table of the first resource type.
  const defaultType = allResources.find(({ resource }) => resource?.resourceType)?.resource?.resourceType ?? "";
  for (const [resourceType, resources] of Map.groupBy(
    allResources,
    ({ resource }) => resource?.resourceType ?? defaultType,
  )) {
    const readersByColumn = Object.hasOwn(COLUMN_READERS, resourceType) ? COLUMN_READERS[resourceType] : undefined;
    const readers = Object.values(readersByColumn ?? {});
    const rows: SourceRow[] = [];
    for (const resource of resources) rows.push(await convertToRow(resource, readers, options));
    const format = readersByColumn ? `FHIR ${resourceType}` : "FHIR, other resources";
    yield { file, format, header: Object.keys(readersByColumn ?? {}), rows };

    if (resourceType !== "Patient") continue;
    const linkRows = resources.flatMap(({ rowNumber, resource = {} }) =>
      listPatientLinks(resource).map((cells) => ({ rowNumber, cells })),
    );
    if (linkRows.length > 0)
      yield { file, format: "FHIR Patient links", header: ["old_patient_id", "new_patient_id"], rows: linkRows };
  }
}
