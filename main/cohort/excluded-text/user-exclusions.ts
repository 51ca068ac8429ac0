// The phrases and section headings that the user has excluded. They are stored as passage groups, and not in the
// cohort's rules, because they are note text and the rules are shared.
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import { UserError } from "../../lib/errors.ts";
import { hashJson } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import type { EligibleRow } from "../assemble.ts";
import { passageSummarySetting } from "../leakage/leakage-repository.ts";
import type { PassageGroup } from "../leakage/redaction-policy.ts";
import type { CohortOptions } from "../options.ts";
import { compileWordPattern, findSectionsByHeading, normalizeWords } from "./marked-text.ts";

/** This many notes with a marked text decide whether it is a heading. */
const SAMPLE_NOTE_COUNT = 100;

function listStoredGroups(db: Database): PassageGroup[] {
  return passageSummarySetting.read(db)?.groups ?? [];
}

/** Returns the phrases and headings that the user has excluded, as they were given. */
export function listUserExclusions(db: Database): string[] {
  return listStoredGroups(db).flatMap(({ source, phrase }) => (source === "user" && phrase) || []);
}

function getUserGroupId(markedText: string): string {
  return `user-${hashJson(normalizeWords(markedText)).slice(0, 8)}`;
}

/** Names a text by its position, because messages are logged. */
function formatTextReference(index: number, textCount: number): string {
  return textCount === 1 ? "the text" : `text ${index + 1} of ${textCount}`;
}

/** Returns undefined if no note of `rows` has `markedText`. It is a heading if most of the notes that have it use it as one. */
function createUserGroup(db: Database, rows: EligibleRow[], markedText: string): PassageGroup | undefined {
  const readText = createTextReader(db);
  const pattern = compileWordPattern(markedText);
  const matchingTexts = rows
    .values()
    .map(({ note }) => readText(note.body_id))
    .filter((text) => text.search(pattern) >= 0)
    .take(SAMPLE_NOTE_COUNT)
    .toArray();
  if (matchingTexts.length === 0) return undefined;
  const headingCount = matchingTexts.filter((text) => findSectionsByHeading(text, markedText).length > 0).length;
  return {
    id: getUserGroupId(markedText),
    source: "user",
    phrase: markedText.trim().replaceAll(/\s+/g, " "),
    isRedacted: true,
    isSection: 2 * headingCount >= matchingTexts.length,
  };
}

/** Returns the user's groups after `exclude` and `include`. Throws if a newly excluded text is in none of `rows`. */
export function resolveUserGroups(
  db: Database,
  rows: EligibleRow[],
  { exclude = [], include = [] }: CohortOptions,
): PassageGroup[] {
  const includedIds = new Set(include.map(getUserGroupId));
  const groups = listStoredGroups(db).filter(({ id, source }) => source === "user" && !includedIds.has(id));
  for (const [index, markedText] of exclude.entries()) {
    const id = getUserGroupId(markedText);
    if (groups.some((group) => group.id === id)) continue;
    const group = createUserGroup(db, rows, markedText);
    if (!group) {
      throw new UserError(
        "not_found",
        `No eligible note has ${formatTextReference(index, exclude.length)} to exclude (--exclude), so nothing was changed. Give whole words, as a note has them.`,
      );
    }
    groups.push(group);
  }
  return groups;
}

/**
 * Returns the ids of the leakage phrases and boilerplate passages that `include` names by their words. Throws if one of
 * its texts names neither those nor a group of the user's.
 */
export function findIncludedGroupIds(db: Database, include: string[]): string[] {
  const groups = listStoredGroups(db);
  return include.flatMap((markedText, index) => {
    if (groups.some(({ id }) => id === getUserGroupId(markedText))) return [];
    const words = normalizeWords(markedText);
    const namedGroups = groups.filter(
      ({ source, phrase }) =>
        phrase !== null &&
        (source === "boilerplate"
          ? ` ${normalizeWords(phrase)} `.includes(` ${words} `)
          : source === "leakage" && phrase === words),
    );
    if (namedGroups.length > 0) return namedGroups.map(({ id }) => id);
    throw new UserError(
      "not_found",
      `No excluded phrase, heading or boilerplate matches ${formatTextReference(index, include.length)} to include (--include), so nothing was changed.`,
    );
  });
}

/** Call it after a patient's removal. A text of the user's that no eligible note has any longer may be that patient's. */
export function deleteUnmatchedUserGroups(db: Database): void {
  const summary = passageSummarySetting.read(db);
  if (!summary) return;
  const groups = summary.groups.filter(({ source, noteCount }) => source !== "user" || noteCount > 0);
  passageSummarySetting.write(db, { ...summary, groups });
}
