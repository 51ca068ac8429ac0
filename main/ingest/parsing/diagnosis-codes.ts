import { parseYesNo } from "./cell-values.ts";

const ICD_CODE = /(?<![\w.])([A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,4})?|\d{3}(\.?\d\d?)?)(?![\w]|\.\w)/g;
const WORD = /(?<![\w.])(?!ICD|AND\b)[A-Z]{3,}\b/;
/** Vitamins, vertebrae and abbreviations such as T2DM, which have the form of a code. */
const CODE_LIKE_TERM = /^(B12|T1[0-2]|[A-Z]\d[A-Z]\w*)$/;
/** How many characters on each side of a code are searched for an adjacent word. */
const CONTEXT_LENGTH = 12;

/** Whether a code system's URL or OID is that of ICD-10-CM, ICD-10 or ICD-9-CM. */
export function isIcdSystem(system = ""): boolean {
  return /icd|2\.16\.840\.1\.113883\.6\.(90|3|103)$/i.test(system);
}

export function hasWords(cell: string): boolean {
  return WORD.test(cell.toUpperCase());
}

/** In free text, a code must have its dot, or start or end its phrase. A plain number must be a phrase by itself. */
function isCodeInFreeText(text: string, { 0: code, index }: RegExpExecArray): boolean {
  if (/^[A-Z].*\./.test(code)) return true;
  if (CODE_LIKE_TERM.test(code)) return false;
  const endIndex = index + code.length;
  const startsPhrase = !/[A-Z][ -]*$/.test(text.slice(Math.max(0, index - CONTEXT_LENGTH), index));
  const endsPhrase = !/^ *[A-Z%]/.test(text.slice(endIndex, endIndex + CONTEXT_LENGTH));
  return /^\d+$/.test(code) ? startsPhrase && endsPhrase : startsPhrase || endsPhrase;
}

/** Returns the cell's ICD-9 and ICD-10 codes in order, without dots, separated by spaces. SNOMED codes are too long to match. */
export function extractIcdCodes(cell: string): string {
  const text = cell.toUpperCase();
  const isFreeText = WORD.test(text);
  return [...text.matchAll(ICD_CODE)]
    .filter((match) => !isFreeText || isCodeInFreeText(text, match))
    .map(([code]) => code.replace(".", ""))
    .join(" ");
}

/** Returns the code in an i2b2 concept such as ICD10CM:F32.1, or undefined if the concept is not a diagnosis. */
export function extractConceptCodes(concept: string): string | undefined {
  const separatorIndex = concept.lastIndexOf(":");
  if (separatorIndex < 0) return undefined;
  const scheme = concept.slice(0, separatorIndex);
  const isDiagnosis = /icd|^dx|^diag/i.test(scheme) && !/pcs|proc|px/i.test(scheme);
  return isDiagnosis ? extractIcdCodes(concept.slice(separatorIndex + 1)) : undefined;
}

/** Whether `rank` marks the principal diagnosis; undefined if it is unknown. 32902 and 32903 are OMOP concept IDs. */
export function isPrincipalRank(rank: string): boolean | undefined {
  if (/^(@|0|ni|un|x|ot)$/i.test(rank)) return undefined;
  return parseYesNo(rank) === 1 || /^(p|3290[23])$|prim|princ|main/i.test(rank);
}
