// A summary can be signed before the discharge, and so reach an earlier drop than its stay does.
import type { CohortNote } from "../../cohort/assemble.ts";
import {
  createNoteExistsPredicate,
  createTextReader,
  createTextWriter,
  RecordTable,
} from "../../ingest/repositories/record-repository.ts";
import { prepareText } from "../../ingest/staging/text-encoding.ts";
import type { Database } from "../../storage/study.ts";
import type { HeldNote } from "./drop-record.ts";
import { createRecordReader } from "./record-table-repository.ts";

/** Returns those of `notes`, which are in `stagingDb`, that have an encounter id, in the form that a drop stores. */
export function toHeldNotes(stagingDb: Database, notes: CohortNote[]): HeldNote[] {
  const readRecord = createRecordReader(stagingDb, "note");
  const readText = createTextReader(stagingDb);
  return notes.flatMap(({ note_id: noteId, patient_id: patientId, encounter_id: encounterId, body_id: textId }) =>
    encounterId === null
      ? []
      : [{ noteId, patientId, encounterId, fields: readRecord(noteId)!, text: readText(textId) }],
  );
}

/** Adds `heldNotes` to `stagingDb`. One that is already there is skipped, so a new version of a note takes precedence. */
export function stageHeldNotes(stagingDb: Database, heldNotes: HeldNote[]): void {
  const hasNote = createNoteExistsPredicate(stagingDb);
  const writeText = createTextWriter(stagingDb);
  const noteTable = new RecordTable(stagingDb, "note");
  for (const { noteId, patientId, fields, text } of heldNotes) {
    if (hasNote(noteId)) continue;
    const { id: textId } = writeText(prepareText(text), text.length);
    noteTable.upsert(noteId, { ...fields, patient_id: patientId, body_id: textId });
  }
}
