import type { Database } from "../../storage/study.ts";
import { pendingQuestionSetting } from "../import-question.ts";
import { stripLeadingZeros } from "../parsing/cell-values.ts";
import { PatientMergers } from "../patient-mergers.ts";
import { getEncounterId, toOptionalString } from "../records/record-fields.ts";
import { RecordWriter } from "../records/record-writer.ts";
import { type ImportedFile, loadImportedFiles, redactFileNames } from "../repositories/import-repository.ts";
import { ImportedRowRepository, type StoredImportedRow } from "../repositories/imported-row-repository.ts";
import { deleteIssues, listAllIssues, type StoredImportIssue } from "../repositories/issue-repository.ts";
import {
  createHasStaysPredicate,
  createPatientLookup,
  findStoredPatientIds,
  findStoredRecordOwners,
  listPatientIds,
} from "../repositories/patient-repository.ts";
import { deleteUnreferencedTexts, markDataChanged } from "../repositories/record-repository.ts";
import { createRemovalLookup, insertRemoval } from "../repositories/removal-repository.ts";
import { type OtherPatientPredicate, PatientIdSet } from "./patient-id-set.ts";

/** Returns `patientId` with its spellings in other letter cases, unless several of them have stays and so are distinct patients. */
function listSpellings(db: Database, patientId: string): string[] {
  const spellings = [...new Set([patientId, ...findStoredPatientIds(db, patientId)])];
  return spellings.filter(createHasStaysPredicate(db)).length > 1 ? [patientId] : spellings;
}

/** Returns the patients with this patient, encounter or note ID whose rows are stored but were replaced, undone or rejected. */
export function findInactivePatientIds(db: Database, id: string): string[] {
  const patientIds = findStoredPatientIds(db, id);
  if (patientIds.length > 0) return patientIds;
  return createPatientLookup(db).findByNote(id) === undefined ? [...new Set(findStoredRecordOwners(db, id))] : [];
}

/** Everything that the imports hold about one patient, including undone imports and replaced rows. */
export class ImportedPatientData {
  readonly ids = new PatientIdSet();
  readonly #db: Database;
  /** Set if the patient was removed before. */
  readonly #removalId: number | undefined;
  readonly #rowRepository: ImportedRowRepository;
  readonly #rows: StoredImportedRow[];
  readonly #issues: StoredImportIssue[];
  /** The files that are named after one of the IDs. */
  readonly #identifyingFiles: ImportedFile[];

  /** `knownIds` are IDs of the same patient that the imports do not show, such as those of scored batches. */
  constructor(
    db: Database,
    patientId: string,
    knownIds: { patientIds: string[]; encounterIds: string[] } = { patientIds: [], encounterIds: [] },
  ) {
    const { ids } = this;
    const lookup = createPatientLookup(db);
    const mergers = PatientMergers.load(db);
    for (const alias of [...listSpellings(db, patientId), ...knownIds.patientIds].flatMap((spelling) =>
      mergers.getAliases(spelling),
    ))
      ids.patientIds.add(alias);
    // A note without a patient counts as its own patient.
    if ((lookup.findByNote(patientId) ?? findStoredRecordOwners(db, patientId)[0]) === patientId)
      ids.noteIds.add(patientId);

    const isOtherPatient = (ownerId: string | undefined) => ownerId !== undefined && !ids.patientIds.has(ownerId);
    const belongsToOtherPatient: OtherPatientPredicate = (recordType, key) => {
      if (recordType === "stay" || recordType === "diagnosis") return isOtherPatient(lookup.findByStay(key));
      if (recordType !== "note") return false;
      const ownerId = lookup.findByNote(key);
      return ownerId !== key && isOtherPatient(ownerId);
    };

    for (const encounterId of knownIds.encounterIds)
      if (!belongsToOtherPatient("stay", encounterId)) ids.encounterIds.add(encounterId);

    const files = loadImportedFiles(db);
    this.#db = db;
    this.#rowRepository = new ImportedRowRepository(db, files);
    const findRemoval = createRemovalLookup(db);
    this.#removalId = findRemoval?.("patient", patientId);
    // Rows without a patient ID can have arrived before the rows that tie their IDs to a removed patient.
    for (const row of findRemoval && this.#removalId ? this.#rowRepository.scan() : []) {
      if (row.fields.patient_id || belongsToOtherPatient(row.recordType, row.key)) continue;
      for (const encounterId of [getEncounterId(row), toOptionalString(row.fields.folder)])
        if (encounterId && findRemoval?.("encounter", encounterId) === this.#removalId)
          ids.encounterIds.add(encounterId);
      if (row.recordType === "note" && findRemoval?.("note", row.key) === this.#removalId) ids.noteIds.add(row.key);
    }
    this.#rows = ids.collectRows(() => this.#rowRepository.scan(), belongsToOtherPatient);
    this.#issues = listAllIssues(db).filter((issue) => ids.matchesIssue(issue));
    this.#identifyingFiles = [...files.values()].filter(({ name }) => ids.matchesPath(name));
  }

  get isEmpty(): boolean {
    return this.#rows.length === 0 && this.#issues.length === 0;
  }

  /** Deletes the data in the caller's transaction, and makes later imports skip the patient. Returns the deleted record counts. */
  erase(): { noteCount: number; encounterCount: number } {
    const db = this.#db;
    for (const row of this.#rows) this.#rowRepository.delete(row);
    deleteIssues(db, this.#issues);
    redactFileNames(db, this.#identifyingFiles);
    const writer = new RecordWriter(db);
    writer.rebuild(this.#rowRepository, this.#rows);
    deleteUnreferencedTexts(db);
    // A pending question can list the patient's rows.
    pendingQuestionSetting.write(db, null);
    markDataChanged(db);

    const { patientIds, encounterIds, noteIds } = this.ids;
    const remainingUnpaddedIds = new Set(listPatientIds(db).map(stripLeadingZeros));
    const unpaddedIds = [...patientIds].map(stripLeadingZeros).filter((id) => !remainingUnpaddedIds.has(id));
    insertRemoval(
      db,
      { patient: patientIds, unpadded: unpaddedIds, encounter: encounterIds, note: noteIds },
      this.#removalId,
    );
    return { noteCount: writer.changeCounts.note.deleted, encounterCount: writer.changeCounts.stay.deleted };
  }
}
