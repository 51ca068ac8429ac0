import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import type { Database } from "../../storage/study.ts";
import { listPassageLocations } from "./leakage-repository.ts";

/** In characters, on each side of the passage. */
const CONTEXT_LENGTH = 80;

export interface PassageExcerpt {
  note_id: string;
  before: string;
  passage: string;
  after: string;
}

/** Returns a page of a leakage group's passages with their context. An ellipsis replaces a truncated word. */
export function listPassageExcerpts(db: Database, groupId: string, offset: number, limit: number): PassageExcerpt[] {
  const readText = createTextReader(db);
  return listPassageLocations(db, groupId, offset, limit).map(({ noteId, bodyId, start, end }) => {
    const text = readText(bodyId);
    const before = text.slice(Math.max(0, start - CONTEXT_LENGTH), start);
    const after = text.slice(end, end + CONTEXT_LENGTH);
    return {
      note_id: noteId,
      before: start > CONTEXT_LENGTH ? before.replace(/^\S*/, "…") : before,
      passage: text.slice(start, end),
      after: end + CONTEXT_LENGTH < text.length ? after.replace(/\S*$/, "…") : after,
    };
  });
}
