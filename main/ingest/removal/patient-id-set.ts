// Decides which rows, issues and files belong to a patient, both to remove them and to skip them in later imports.
import { parseStayCandidates } from "../ingest-serializers.ts";
import {
  getEncounterId,
  getPatientId,
  type KeyedFields,
  parseSubject,
  type RecordType,
  toOptionalString,
} from "../records/record-fields.ts";

interface IssueReferences {
  file: string;
  subject?: string | null;
  patientId?: string | null;
  encounterId?: string | null;
}

/** Whether the record currently belongs to a patient outside the set. */
export type OtherPatientPredicate = (recordType: RecordType, key: string) => boolean;

/** Up to two extensions, as in ".csv.gz", and a workbook's sheet name. */
const FILE_NAME_SUFFIX = /(\.[a-z]\w{1,6}){1,2}(, sheet .*)?$/i;

/** The IDs of some patients, and of their encounters and notes. */
export class PatientIdSet {
  readonly patientIds = new Set<string>();
  readonly encounterIds = new Set<string>();
  readonly noteIds = new Set<string>();

  /** Whether the row refers to one of the patients directly. */
  #refersToPatient(row: KeyedFields): boolean {
    const patientId = getPatientId(row);
    if (patientId !== undefined && this.patientIds.has(patientId)) return true;
    const { patient_id, folder: directory, new_id: newId, doubt: candidates } = row.fields;
    // A directory can be named after an encounter.
    if (!patient_id && typeof directory === "string" && this.encounterIds.has(directory)) return true;
    if (typeof candidates === "string")
      return parseStayCandidates(candidates).some(([id]) => id !== null && this.patientIds.has(id));
    return typeof newId === "string" && this.patientIds.has(newId);
  }

  /** Whether the row belongs to the patients: by its patient ID or, if it has none, by its note or encounter ID. */
  #matchesRow(row: KeyedFields): boolean {
    const { recordType, key, fields } = row;
    // A record that is now theirs can have an earlier row with a wrong patient ID, which would otherwise become active.
    if (recordType === "note" && this.noteIds.has(key)) return true;
    if (recordType === "stay" && this.encounterIds.has(key)) return true;
    if (this.#refersToPatient(row)) return true;
    if (fields.patient_id) return false;
    const encounterId = getEncounterId(row);
    return encounterId !== undefined && this.encounterIds.has(encounterId);
  }

  /**
   * Returns the patients' rows, and adds those rows' encounter and note IDs to the set. It calls `scanRows` again until no ID
   * is added. Of a record that now belongs to another patient, only the rows that refer to these patients are returned.
   */
  collectRows<Row extends KeyedFields>(
    scanRows: () => Iterable<Row>,
    belongsToOtherPatient: OtherPatientPredicate,
  ): Row[] {
    let previousIdCount = -1;
    while (true) {
      const matchedRows: Row[] = [];
      for (const row of scanRows()) {
        if (!this.#matchesRow(row)) continue;
        const { recordType, key, fields } = row;
        if (belongsToOtherPatient(recordType, key)) {
          if (this.#refersToPatient(row)) matchedRows.push(row);
          continue;
        }
        matchedRows.push(row);
        if (recordType === "note") this.noteIds.add(key);
        const encounterId = recordType === "note" ? toOptionalString(fields.encounter_id) : getEncounterId(row);
        if (encounterId !== undefined && !belongsToOtherPatient("stay", encounterId))
          this.encounterIds.add(encounterId);
      }
      const idCount = this.noteIds.size + this.encounterIds.size;
      if (idCount === previousIdCount) return matchedRows;
      previousIdCount = idCount;
    }
  }

  /** Whether one of the IDs is the name of a directory or file in `path`, or a word of such a name. */
  matchesPath(path: string): boolean {
    const names = path.split("/").map((segment) => segment.replace(FILE_NAME_SUFFIX, ""));
    // A number of up to four digits within a name is more likely a part number or a year.
    const idLikeWords = names
      .flatMap((name) => name.split(/[_ ]/))
      .filter((word) => !/^\d{0,4}$/.test(word) && /\d/.test(word));
    return [...names, ...idLikeWords].some(
      (name) => this.patientIds.has(name) || this.encounterIds.has(name) || this.noteIds.has(name),
    );
  }

  matchesIssue({ file, subject, patientId, encounterId }: IssueReferences): boolean {
    if (this.matchesPath(file)) return true;
    if (patientId) return this.patientIds.has(patientId);
    const { recordType, key } = subject ? parseSubject(subject) : { recordType: undefined, key: "" };
    if (recordType === "person") return this.patientIds.has(key);
    return this.encounterIds.has(encounterId ?? key) || (recordType === "note" && this.noteIds.has(key));
  }
}
