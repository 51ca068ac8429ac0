// An audit entry cannot be edited, and a note's id can identify its patient. An entry therefore refers to a note by a keyed
// hash of its id, which resolves only while the study has that id.
import { createHmac } from "node:crypto";
import type { Database } from "better-sqlite3";
import { iterateImportedNoteIds, readDigestKey } from "./audit-repository.ts";

/** Returns the text that stands for a note's id in an audit entry. The text is stored, so it must never change. */
export type NoteReferenceFormatter = (noteId: string) => string;

const HASH_DIGIT_COUNT = 24;
const REFERENCE_PATTERN = new RegExp(`<note:[\\da-f]{${HASH_DIGIT_COUNT}}>`, "g");
const UNRESOLVED_REFERENCE_TEXT = "(removed)";

export function createNoteReferenceFormatter(db: Database): NoteReferenceFormatter {
  const key = readDigestKey(db);
  return (noteId) =>
    `<note:${createHmac("sha256", key).update(`audit ${noteId}`).digest("hex").slice(0, HASH_DIGIT_COUNT)}>`;
}

/** Returns a comma-separated list of references. */
export function formatNoteReferences(db: Database, noteIds: Iterable<string>): string {
  return Array.from(noteIds, createNoteReferenceFormatter(db)).join(", ");
}

/** Returns `details` with each reference replaced by its note's id. It hashes each of the study's ids at most once. */
export function resolveNoteReferences(db: Database, details: string[]): string[] {
  const references = new Set(details.flatMap((detail) => detail.match(REFERENCE_PATTERN) ?? []));
  const formatReference = createNoteReferenceFormatter(db);
  const noteIdByReference = new Map<string, string>();
  for (const noteId of iterateImportedNoteIds(db)) {
    if (noteIdByReference.size === references.size) break;
    const reference = formatReference(noteId);
    if (references.has(reference)) noteIdByReference.set(reference, noteId);
  }
  return details.map((detail) =>
    detail.replaceAll(REFERENCE_PATTERN, (reference) => noteIdByReference.get(reference) ?? UNRESOLVED_REFERENCE_TEXT),
  );
}
