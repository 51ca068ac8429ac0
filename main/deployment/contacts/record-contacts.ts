// Records contacts against the rows of follow-up lists.
import { formatCount, formatList } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { listBatches, listRankedRows } from "../scoring/batch-repository.ts";
import type { RankedRow } from "../scoring/batch-row.ts";
import { selectPatientRows } from "../scoring/list-selection.ts";
import type { ContactFileRow } from "./contact-file.ts";
import { createContactLookup, deleteContact, saveContact } from "./contact-repository.ts";
import type { Contact } from "./contact.ts";

export interface ContactImportResult {
  savedCount: number;
  deletedCount: number;
  unchangedCount: number;
  /** The rows whose discharge is on no list, as after a patient's removal. */
  unmatchedRowNumbers: number[];
}

const MAX_REPORTED_ROW_NUMBERS = 20;

/** A null `contact` deletes the discharge's contact. */
export function recordContact(db: Database, row: RankedRow, listNumber: number, contact: Contact | null): void {
  const { patient_id, encounter_id, note_id, discharged } = row;
  if (contact) saveContact(db, { patient_id, encounter_id, note_id, discharged, listNumber, ...contact });
  else deleteContact(db, row, listNumber);
}

/** The finder searches the list that a file names, and then the others from the latest. */
function createListRowFinder(db: Database) {
  const listNumbers = listBatches(db).map(({ number }) => number);
  const rowsByList = new Map<number, Map<string, RankedRow[]>>();
  const groupRowsByPatient = (number: number) => Map.groupBy(listRankedRows(db, number), (row) => row.patient_id);
  return ({ listNumber: titleNumber, patientId, encounterId, noteId }: ContactFileRow) => {
    const isSameDischarge = (row: RankedRow) =>
      encounterId ? row.encounter_id === encounterId : !noteId || row.note_id === noteId;
    for (const listNumber of titleNumber === undefined ? listNumbers : [titleNumber, ...listNumbers]) {
      const patientRows = rowsByList.getOrInsertComputed(listNumber, groupRowsByPatient).get(patientId) ?? [];
      const [row] = selectPatientRows(patientRows.filter(isSameDischarge), {});
      if (row) return { row, listNumber };
    }
    return undefined;
  };
}

/** A contact without a date keeps the saved date, if the status is the same. */
function isUnchanged(savedContact: Contact | undefined, contact: Contact | null): boolean {
  return savedContact?.status === contact?.status && (!contact?.date || contact.date === savedContact?.date);
}

/** Stores all the matched rows in one transaction. */
export function importContacts(db: Database, fileRows: ContactFileRow[]): ContactImportResult {
  const findListRow = createListRowFinder(db);
  const findContact = createContactLookup(db);
  const result: ContactImportResult = { savedCount: 0, deletedCount: 0, unchangedCount: 0, unmatchedRowNumbers: [] };
  db.transaction(() => {
    for (const fileRow of fileRows) {
      const { contact, rowNumber } = fileRow;
      const match = findListRow(fileRow);
      if (!match) {
        result.unmatchedRowNumbers.push(rowNumber);
      } else if (isUnchanged(findContact(match.row, match.listNumber), contact)) {
        result.unchangedCount++;
      } else {
        recordContact(db, match.row, match.listNumber, contact);
        result[contact ? "savedCount" : "deletedCount"]++;
      }
    }
  }).immediate();
  return result;
}

export function formatContactImport(result: ContactImportResult): string {
  const { savedCount, deletedCount, unchangedCount, unmatchedRowNumbers } = result;
  const sentences = [`Recorded ${formatCount(savedCount, "contact")}.`];
  if (deletedCount > 0) sentences.push(`Deleted ${formatCount(deletedCount, "contact")} that the file marks as No.`);
  if (unchangedCount > 0) sentences.push(`${formatCount(unchangedCount, "row")} changed nothing.`);
  if (unmatchedRowNumbers.length > 0) {
    const labels = unmatchedRowNumbers.slice(0, MAX_REPORTED_ROW_NUMBERS).map(String);
    if (labels.length < unmatchedRowNumbers.length) labels.push("others");
    const skipped = formatCount(unmatchedRowNumbers.length, "row");
    sentences.push(`Skipped ${skipped} whose patient and discharge are on no list: ${formatList(labels)}.`);
  }
  return sentences.join(" ");
}
