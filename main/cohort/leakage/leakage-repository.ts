// The tables `passage` and `cut_body`, and the settings of the searches for excluded text.
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import type { CohortNote } from "../assemble.ts";
import {
  boilerplateSearchSerializer,
  fittedLeakageSearchSerializer,
  passageSummarySerializer,
} from "../cohort-serializers.ts";
import type { GroupPassage } from "../excluded-text/text-redactor.ts";
import type { TextSpan } from "./text-spans.ts";

export const fittedSearchSetting = defineSetting("outcome phrases", fittedLeakageSearchSerializer);

export const boilerplateSearchSetting = defineSetting("boilerplate search", boilerplateSearchSerializer);

/** The passage groups of the last build. It is separate from the cohort's overview, which reports read, because a phrase is note text. */
export const passageSummarySetting = defineSetting("outcome text", passageSummarySerializer);

/**
 * Deletes all passages, and returns a function that stores those of one note. Their offsets refer to the note's
 * unredacted text. Call it inside a transaction.
 */
export function createPassageWriter(db: Database): (note: CohortNote, passages: GroupPassage[]) => void {
  db.exec("DELETE FROM passage");
  const insert = db.prepare(`
    INSERT OR IGNORE INTO passage (group_id, note_id, start, end, body_id)
    VALUES (:groupId, :noteId, :start, :end, :bodyId)`);
  return ({ note_id: noteId, body_id: bodyId }, passages) => {
    for (const { groupId, start, end } of passages) insert.run({ groupId, noteId, start, end, bodyId });
  };
}

export interface PassageLocation extends TextSpan {
  noteId: string;
  bodyId: number;
}

export function listPassageLocations(db: Database, groupId: string, offset: number, limit: number): PassageLocation[] {
  const sql = `
    SELECT note_id AS noteId, body_id AS bodyId, start, end FROM passage
    WHERE group_id = :groupId ORDER BY note_id, start LIMIT :limit OFFSET :offset`;
  return db.prepare<object, PassageLocation>(sql).all({ groupId, limit, offset });
}

/** Returns a function that records a redacted text's source. A redacted text is deleted with its source. */
export function createRedactedTextLinker(db: Database): (sourceBodyId: number, redactedBodyId: number) => void {
  const insert = db.prepare(
    "INSERT OR IGNORE INTO cut_body (source_id, body_id) VALUES (:sourceBodyId, :redactedBodyId)",
  );
  return (sourceBodyId, redactedBodyId) => void insert.run({ sourceBodyId, redactedBodyId });
}
