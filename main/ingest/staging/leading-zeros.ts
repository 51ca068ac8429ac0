// Excel saves 00123 as 123, so that one patient or encounter can have two spellings of its ID in different files.
import { formatCount } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import type { ImportOptions } from "../import-options.ts";
import { AmbiguousImportError, createQuestion } from "../import-question.ts";
import { formatMergerKey, parseMergerKey } from "../ingest-serializers.ts";
import { stripLeadingZeros } from "../parsing/cell-values.ts";
import {
  getEncounterId,
  getPatientId,
  PATIENT_ID_COLUMNS,
  RECORD_TYPES,
  type RecordType,
} from "../records/record-fields.ts";
import { listEncounterIds, listPatientIds } from "../repositories/patient-repository.ts";
import type { KeyedStagedRow, StagedImport, StagedRow } from "./staged-import.ts";

type IdType = "patient" | "encounter";
/** Each spelling of one ID, with the files that use it. */
type IdSpellings = Map<string, Set<string>>;

/** The file name for the IDs that the study already has. */
const STUDY_SOURCE = "the study";

/** Returns the row's encounter ID, unless it was generated, or is only the ID of a note in a table. */
function getSourceEncounterId(row: KeyedStagedRow): string | undefined {
  const { recordType, fields, origin } = row;
  if (recordType === "stay" && fields.unnamed) return undefined;
  if (recordType === "note" && !fields.encounter_id && origin.header !== null) return undefined;
  return getEncounterId(row);
}

function* scanIds(staged: StagedImport, idType: IdType): Generator<[id: string, file: string]> {
  for (const row of staged.scanRows()) {
    const id = idType === "patient" ? getPatientId(row) : getSourceEncounterId(row);
    if (id && /^\d/.test(id) && !id.includes(" ")) yield [id, row.origin.name];
    if (idType === "patient" && typeof row.fields.new_id === "string") yield [row.fields.new_id, row.origin.name];
  }
}

/** Whether different files use different spellings. If one file, or the study, has both, they are distinct IDs. */
function isSpellingConflict(spellings: IdSpellings): boolean {
  const fileSets = [...spellings.values()];
  if (fileSets.every((files) => files.has(STUDY_SOURCE))) return false;
  return fileSets.some((first) => fileSets.some((second) => !first.isSubsetOf(second) && !second.isSubsetOf(first)));
}

function findSpellingConflicts(staged: StagedImport, idType: IdType, studyIds: string[]): IdSpellings[] {
  // Only numbers that occur with a leading zero are tracked, which is usually none.
  const paddedNumbers = new Set(studyIds.filter((id) => id.startsWith("0")).map(stripLeadingZeros));
  for (const [id] of scanIds(staged, idType)) if (id.startsWith("0")) paddedNumbers.add(stripLeadingZeros(id));
  if (paddedNumbers.size === 0) return [];

  const spellingsByNumber = new Map<string, IdSpellings>();
  const addSpelling = (id: string, file: string) => {
    const unpaddedId = stripLeadingZeros(id);
    if (!paddedNumbers.has(unpaddedId)) return;
    const spellings = spellingsByNumber.getOrInsertComputed(unpaddedId, () => new Map());
    spellings.getOrInsertComputed(id, () => new Set()).add(file);
  };
  for (const id of studyIds) addSpelling(id, STUDY_SOURCE);
  for (const [id, file] of scanIds(staged, idType)) addSpelling(id, file);
  return [...spellingsByNumber.values()].filter(isSpellingConflict);
}

/** Maps each spelling to the study's, or else to the longest. */
function chooseCanonicalIds(conflicts: IdSpellings[]): Map<string, string> {
  const canonicalIds = new Map<string, string>();
  for (const spellings of conflicts) {
    const ids = [...spellings.keys()].sort((first, second) => second.length - first.length);
    const canonicalId = ids.find((id) => spellings.get(id)?.has(STUDY_SOURCE)) ?? ids[0]!;
    for (const id of ids) canonicalIds.set(id, canonicalId);
  }
  return canonicalIds;
}

function replaceIds(staged: StagedImport, patientIds: Map<string, string>, encounterIds: Map<string, string>): void {
  const toPatientId = (id: string) => patientIds.get(id) ?? id;
  // A generated encounter ID starts with the patient ID.
  const toEncounterId = (id: string) => encounterIds.get(id) ?? id.replace(/^\S+(?= \d{4}-)/, toPatientId);
  const keyConverters: Record<RecordType, (key: string) => string> = {
    note: (key) => key,
    stay: toEncounterId,
    diagnosis: toEncounterId,
    person: toPatientId,
    merger(key) {
      const [oldId, newId] = parseMergerKey(key);
      return formatMergerKey(toPatientId(oldId), toPatientId(newId));
    },
  };
  for (const recordType of RECORD_TYPES) {
    const rowsByNewKey = new Map<string, StagedRow[]>();
    for (const [key, rows] of staged.rows[recordType]) {
      for (const { fields, origin } of rows) {
        for (const column of PATIENT_ID_COLUMNS)
          if (typeof fields[column] === "string") fields[column] = toPatientId(fields[column]);
        // A document that is named after its encounter keeps its note ID, and gains the encounter ID.
        const isNamedAfterEncounter = recordType === "note" && origin.header === null && encounterIds.has(key);
        if (typeof fields.encounter_id === "string") fields.encounter_id = toEncounterId(fields.encounter_id);
        else if (isNamedAfterEncounter) fields.encounter_id = toEncounterId(key);
      }
      const newKey = keyConverters[recordType](key);
      rowsByNewKey.set(newKey, [...(rowsByNewKey.get(newKey) ?? []), ...rows]);
    }
    staged.rows[recordType] = rowsByNewKey;
  }
}

function formatConflictRow(idType: IdType, spellings: IdSpellings): string[] {
  const examples = Array.from(spellings, ([id, [firstFile]]) => `${id} in ${firstFile}`);
  return [idType, ...examples.slice(0, 2)];
}

/**
 * Applies `policy` to IDs that differ only in leading zeros. Throws an AmbiguousImportError if there are any and it is unset.
 * The staged IDs are compared with those of the study that start with `studyPrefix`, without it.
 */
export function resolveLeadingZeros(
  db: Database,
  staged: StagedImport,
  policy: ImportOptions["leadingZeros"],
  studyPrefix = "",
): void {
  if (policy === "different") return;
  const stripPrefix = (ids: string[]) =>
    ids.flatMap((id) => (id.startsWith(studyPrefix) ? id.slice(studyPrefix.length) : []));
  const patientConflicts = findSpellingConflicts(staged, "patient", stripPrefix(listPatientIds(db)));
  const encounterConflicts = findSpellingConflicts(staged, "encounter", stripPrefix(listEncounterIds(db)));
  const idCount = patientConflicts.length + encounterConflicts.length;
  if (idCount === 0) return;
  if (!policy) {
    const rows = [
      ...patientConflicts.map((spellings) => formatConflictRow("patient", spellings)),
      ...encounterConflicts.map((spellings) => formatConflictRow("encounter", spellings)),
    ];
    const text = `${formatCount(idCount, "ID has", "IDs have")} leading zeros in one file and none in another, as happens when Excel saves a file. Are they the same?`;
    throw new AmbiguousImportError(
      createQuestion({ option: "leadingZeros", text, header: ["ID type", "First spelling", "Second spelling"], rows }),
    );
  }
  replaceIds(staged, chooseCanonicalIds(patientConflicts), chooseCanonicalIds(encounterConflicts));
  staged.addNotice({ kind: "leadingZerosIgnored", idCount });
}
