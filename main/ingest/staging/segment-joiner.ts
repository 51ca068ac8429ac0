// One export can split notes both into whole lines and into pieces of a fixed width, which are cut even within a word.
import type { NoteRowType } from "../import-options.ts";
import { isRoundLength, LengthHistogram, MIN_DISTINCTIVE_WIDTH, MIN_PIECE_FRACTION } from "./segment-lengths.ts";

/** A table that also has lines is not cut at a smaller width. */
const MIN_USUAL_WIDTH = 20;
/** This many distinct rows establish a width below, and from, `MIN_DISTINCTIVE_WIDTH`. */
const MIN_NARROW_PIECE_COUNT = 5;
const MIN_WIDE_PIECE_COUNT = 3;
/** From this length, one row of a round length is unlikely to be a line. */
const MIN_SINGLE_PIECE_WIDTH = 1000;
/** The usual widths of a printed page that are no multiple of 10. */
const PAGE_WIDTHS = [72, 132];
/** Of this many pieces, some end in a space, unless the export has trimmed them. */
const MIN_TRIMMED_PIECE_COUNT = 40;
/** The fraction of a table's boundaries that must follow a long row, for pieces of unequal lengths. */
const MIN_LONG_ROW_FRACTION = 0.8;
/** No line starts like this. */
const CLOSING_PUNCTUATION = /^[.,;:)](\s|$)/;

/** How likely it is that the rows which reach the width were cut there. */
type CutLikelihood = "certain" | "likely" | "possible" | "excluded";

interface WidthEstimate {
  /** In the unit of the width. */
  lengths: LengthHistogram;
  width: number;
  likelihood: CutLikelihood;
  /** Whether long rows with line breaks are pieces, whose lengths differ because their line endings were converted. */
  hasUnequalPieces: boolean;
}

/** A boundary at a space can be either: a line that is indented or padded, or a piece that was cut between words. */
type BoundaryType = "cut" | "line" | "space" | "ambiguous";

export interface JoinedNote {
  text: string;
  /** The rows that can be a line or a piece. If there are any, `text` must not be stored. */
  ambiguousRows: { segmentIndex: number; length: number }[];
}

/** Whether a line break between the rows splits no word or number. */
function isLineBoundary(previous: string, next: string): boolean {
  const ending = previous.slice(-2);
  return (
    next === "" ||
    /\p{L}[.:;!?]$/u.test(ending) ||
    /^(\p{Lu}\p{Ll}|[-*•] )/u.test(next) ||
    (/^\p{Lu}/u.test(next) && /[\p{Ll}.:;!?)]$/u.test(ending))
  );
}

/** Whether joining the rows would make one number of two, as of "50" and "2 tablets". */
function isNumberBoundary(previous: string, next: string): boolean {
  return /\d[.,]?$/.test(previous.slice(-2)) && /^\d/.test(next);
}

/** `boundaryCount` is the number of rows that another row of their note follows. */
function estimateCutLikelihood(lengths: LengthHistogram, width: number, boundaryCount: number): CutLikelihood {
  const { distinctCount, spaceEndingCount, letterEndingCount } = lengths.getCounts(width);
  const hasOnlyFullRows = lengths.countAtLeast(width - 1) >= boundaryCount;
  if (!lengths.isSpike(width)) return hasOnlyFullRows ? "possible" : "excluded";
  // A cut before a space that was then trimmed looks like a cut within a word.
  if (distinctCount >= MIN_TRIMMED_PIECE_COUNT && spaceEndingCount === 0 && lengths.countDistinct(width - 1) > 0)
    return "possible";

  const isRound =
    isRoundLength(width) || (width < MIN_DISTINCTIVE_WIDTH && (width % 10 === 0 || PAGE_WIDTHS.includes(width)));
  if (width >= MIN_DISTINCTIVE_WIDTH) {
    if (distinctCount >= MIN_WIDE_PIECE_COUNT) return "certain";
    const isSinglePiece = isRound && width >= MIN_SINGLE_PIECE_WIDTH && width === lengths.maxLength;
    if (isSinglePiece || [isRound, hasOnlyFullRows, distinctCount > 1].filter(Boolean).length >= 2) return "likely";
  } else if (width >= MIN_USUAL_WIDTH && distinctCount >= MIN_NARROW_PIECE_COUNT) {
    // Lines of one length, such as those of a list of doses, do not end as running text does.
    const hasTextEndings = spaceEndingCount + letterEndingCount >= distinctCount / 2;
    if (hasTextEndings && (isRound || spaceEndingCount > 0)) return "certain";
  }
  // Every table of lines has a longest one, so a single row of an arbitrary length is no sign of a width.
  const isPlausibleWidth = width >= MIN_USUAL_WIDTH && (isRound || distinctCount > 1);
  return hasOnlyFullRows || isPlausibleWidth ? "possible" : "excluded";
}

function classifyBoundary(previous: string, next: string, estimate: WidthEstimate): BoundaryType {
  const { lengths, width, likelihood, hasUnequalPieces } = estimate;
  const length = lengths.measure(previous);
  const isFull = length >= width;
  const characters = previous.slice(-1) + next.slice(0, 1);
  if ((isFull && likelihood === "certain") || /[\r\n]/.test(characters)) return "cut";
  const isLong = length >= lengths.minPieceLength;
  if (/\s/.test(characters)) return isLong ? "cut" : "space";
  if (isFull && likelihood === "likely") return isNumberBoundary(previous, next) ? "ambiguous" : "cut";
  const isUnequalPiece = isLong && previous.includes("\n");
  if (isUnequalPiece && hasUnequalPieces) return "cut";
  const mayBeCut = isUnequalPiece || (isFull && likelihood === "possible");
  if (!mayBeCut) return "line";
  if (CLOSING_PUNCTUATION.test(next)) return "cut";
  return isLineBoundary(previous, next) ? "line" : "ambiguous";
}

/** Decides how one table's segments are joined: `observe` each segment, then `join` each note. */
export class SegmentJoiner {
  /** Whether any note has had a line break inserted. */
  hasJoinedLines = false;
  readonly #characterLengths = new LengthHistogram(({ length }) => length);
  readonly #byteLengths = new LengthHistogram((segment) => Buffer.byteLength(segment));
  readonly #statedWidth: number | undefined;
  #segmentCount = 0;
  /** The number of segments with line number 0, and with 1. */
  readonly #firstLineCounts = [0, 0];
  #cachedEstimate: WidthEstimate | undefined;

  constructor(statedWidth: number | undefined) {
    this.#statedWidth = statedWidth;
  }

  observe(segment: string, lineNumber: number): void {
    this.#segmentCount++;
    if (lineNumber === 0 || lineNumber === 1) this.#firstLineCounts[lineNumber]!++;
    if (!segment) return;
    this.#characterLengths.add(segment);
    this.#byteLengths.add(segment);
  }

  #estimateWidth(): WidthEstimate {
    // A much longer row shows that the stated width is that of another export.
    const isStated = (this.#statedWidth ?? 0) >= MIN_PIECE_FRACTION * this.#characterLengths.maxLength;
    const statedWidth = isStated ? this.#statedWidth : undefined;
    // The unit is the one in which more segments have the width.
    const { lengths, width } = [this.#characterLengths, this.#byteLengths]
      .map((histogram) => ({ lengths: histogram, width: statedWidth ?? histogram.findWidth() }))
      .reduce((best, other) =>
        other.lengths.countDistinct(other.width) > best.lengths.countDistinct(best.width) ? other : best,
      );
    const boundaryCount = this.#segmentCount - (this.#firstLineCounts.find(Boolean) ?? 0);
    const likelihood = statedWidth ? "certain" : estimateCutLikelihood(lengths, width, boundaryCount);
    const hasMostlyLongRows =
      lengths.countAtLeast(lengths.minPieceLength) >=
      Math.max(MIN_NARROW_PIECE_COUNT, MIN_LONG_ROW_FRACTION * boundaryCount);
    return { lengths, width, likelihood, hasUnequalPieces: likelihood === "certain" || hasMostlyLongRows };
  }

  join(segments: string[], statedRowType: NoteRowType | undefined): JoinedNote {
    // A line break could split an RTF control word, and means nothing in RTF.
    const rowType = statedRowType ?? (/^\s*\{\\rtf/.test(segments.slice(0, 5).join("")) ? "pieces" : undefined);
    if (segments.length < 2 || rowType)
      return { text: segments.join(rowType === "lines" ? "\n" : ""), ambiguousRows: [] };

    const estimate = (this.#cachedEstimate ??= this.#estimateWidth());
    const boundaryTypes = segments.slice(1).map((next, index) => classifyBoundary(segments[index]!, next, estimate));
    const ambiguousRows = boundaryTypes.flatMap((type, segmentIndex) =>
      type === "ambiguous" ? { segmentIndex, length: estimate.lengths.measure(segments[segmentIndex]!) } : [],
    );
    // Rows that all meet at spaces lose no word boundary when they are joined.
    if (!boundaryTypes.includes("line")) return { text: segments.join(""), ambiguousRows };
    this.hasJoinedLines = true;
    const text = segments
      .map((segment, index) => ((boundaryTypes[index] ?? "cut") === "cut" ? segment : `${segment}\n`))
      .join("");
    return { text, ambiguousRows };
  }
}
