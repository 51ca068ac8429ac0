// A database column or an export tool with a length limit truncates every longer note to the same length.
import { crc32 } from "node:zlib";
import { formatCount } from "../../lib/format.ts";
import { RecordRejectedError } from "../import-issue.ts";
import { createQuestion, type ImportQuestion } from "../import-question.ts";
import { isRoundLength } from "./segment-lengths.ts";
import type { StagedFile } from "./staged-import.ts";

export interface TruncatedNotes {
  origin: StagedFile;
  /** Such as "4,000 characters". */
  limit: string;
  rowNumbers: Set<number>;
  /** All of the file's notes. */
  noteCount: number;
}

interface NoteEnding {
  rowNumber: number;
  characterCount: number;
  byteCount: number;
  endsMidSentence: boolean;
  /** Hashes of its first and of its last characters. */
  beginningHash: number;
  endingHash: number;
}

const MIN_LIMIT = 200;
/** Above this, an export in which every note has the same length has been padded or generated, and not truncated. */
const MAX_LIMIT_OF_ALL_NOTES = 8192;
const BEGINNING_LENGTH = 100;
const ENDING_LENGTH = 24;
/** How many notes must end at the longest length, if that is round and if it is not. */
const MIN_COUNT_AT_ROUND_MAXIMUM = 2;
const MIN_COUNT_AT_MAXIMUM = 4;
/** A file that combines several exports can have longer notes too. Short notes from templates share lengths by chance. */
const MIN_COUNT_BELOW_MAXIMUM = 5;
const MIN_LIMIT_BELOW_MAXIMUM = 1000;
const MIN_DISTINCT_ENDING_COUNT = 4;
/** A limit must be this many times as frequent as the lengths around it. */
const MIN_SPIKE_RATIO = 10;
const NEIGHBORHOOD_RADIUS = 10;
/** A multi-byte character that crosses the limit is dropped, and so is a space before it. */
const MAX_SHORTFALL = 2;

/** Returns how many notes must have `length` for it to be a limit. */
function getMinNoteCount(length: number, maxLength: number): number {
  if (length === maxLength) return isRoundLength(length) ? MIN_COUNT_AT_ROUND_MAXIMUM : MIN_COUNT_AT_MAXIMUM;
  return isRoundLength(length) && length >= MIN_LIMIT_BELOW_MAXIMUM ? MIN_COUNT_BELOW_MAXIMUM : Infinity;
}

function findLimit(endings: NoteEnding[], getLength: (ending: NoteEnding) => number): number | undefined {
  const endingsByLength = Map.groupBy(endings, getLength);
  const maxLength = endingsByLength.keys().reduce((max, length) => Math.max(max, length), 0);
  const countNeighbors = (length: number) => {
    let count = 0;
    for (let offset = MAX_SHORTFALL + 1; offset <= MAX_SHORTFALL + NEIGHBORHOOD_RADIUS; offset++)
      count += endingsByLength.get(length - offset)?.length ?? 0;
    return count;
  };
  const isLimit = (length: number, group: NoteEnding[]) => {
    if (length < MIN_LIMIT || (group.length === endings.length && length > MAX_LIMIT_OF_ALL_NOTES)) return false;
    const minCount = getMinNoteCount(length, maxLength);
    if (group.length < minCount || group.length * NEIGHBORHOOD_RADIUS < MIN_SPIKE_RATIO * countNeighbors(length))
      return false;
    const cutEndings = group.filter(({ endsMidSentence }) => endsMidSentence);
    // Notes from one template can have one length too, but then they end alike. A round maximum is unlikely to be a template's.
    const isRoundMaximum = minCount === MIN_COUNT_AT_ROUND_MAXIMUM && group.length < endings.length;
    const variants = new Set(
      cutEndings.map(({ beginningHash, endingHash }) => `${isRoundMaximum ? beginningHash : ""} ${endingHash}`),
    );
    return cutEndings.length >= group.length / 2 && variants.size >= Math.min(minCount, MIN_DISTINCT_ENDING_COUNT);
  };
  const limits = [...endingsByLength].filter(([length, group]) => isLimit(length, group));
  return limits.sort(([, first], [, second]) => second.length - first.length)[0]?.[0];
}

function findTruncatedNotes(origin: StagedFile, endings: NoteEnding[]): TruncatedNotes[] {
  const results = (["characterCount", "byteCount"] as const).flatMap((unit): TruncatedNotes[] => {
    const limit = findLimit(endings, (ending) => ending[unit]);
    if (limit === undefined) return [];
    const truncated = endings.filter(
      (ending) =>
        ending[unit] === limit ||
        (ending.endsMidSentence && ending[unit] < limit && ending[unit] >= limit - MAX_SHORTFALL),
    );
    const rowNumbers = new Set(truncated.map(({ rowNumber }) => rowNumber));
    return [
      {
        origin,
        limit: formatCount(limit, unit === "byteCount" ? "byte" : "character"),
        rowNumbers,
        noteCount: endings.length,
      },
    ];
  });
  return results.sort((first, second) => second.rowNumbers.size - first.rowNumbers.size).slice(0, 1);
}

/** Finds the notes of each table that end at one length. */
export class TruncationDetector {
  readonly #endingsByFile = new Map<StagedFile, NoteEnding[]>();

  /** `cell` is the note as the file has it. */
  observe(origin: StagedFile, rowNumber: number, cell: string): void {
    const ending = cell.slice(-ENDING_LENGTH);
    const endsMidSentence = !/[.!?}>]\W*$/.test(ending) || ending.endsWith("...");
    this.#endingsByFile.getOrInsert(origin, []).push({
      rowNumber,
      characterCount: cell.length,
      // Counting bytes reads the whole note, and a long note that ends a sentence is no evidence of a limit.
      byteCount: endsMidSentence || cell.length <= MAX_LIMIT_OF_ALL_NOTES ? Buffer.byteLength(cell) : cell.length,
      endsMidSentence,
      // A slice would keep the whole note in memory.
      beginningHash: crc32(cell.slice(0, BEGINNING_LENGTH)),
      endingHash: crc32(ending),
    });
  }

  listTruncatedNotes(): TruncatedNotes[] {
    return [...this.#endingsByFile].flatMap(([origin, endings]) => findTruncatedNotes(origin, endings));
  }
}

export function createTruncationRejection({ limit }: TruncatedNotes): RecordRejectedError {
  return new RecordRejectedError(
    "incomplete",
    `The note ends at the export's limit of ${limit}, so it has been truncated.`,
  );
}

export function createTruncationQuestion({ origin, limit, rowNumbers, noteCount }: TruncatedNotes): ImportQuestion {
  return createQuestion({
    option: "truncatedNotes",
    text: `${origin.name}: ${rowNumbers.size.toLocaleString("en-US")} of ${formatCount(noteCount, "note")} end mid-sentence at ${limit}, so the export has truncated them.`,
    header: ["Note"],
    rows: Array.from(rowNumbers, (rowNumber) => [`row ${rowNumber}`]),
  });
}
