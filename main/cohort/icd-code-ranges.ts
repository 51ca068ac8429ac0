// A code range is an ICD code prefix, such as F2, or two prefixes joined by a hyphen, such as F20-F39.
// The renderer imports this module, so it must not depend on Node.

const CODE_PREFIX = /^[0-9A-Z]+$/;

/** Whether `range` is well formed and ascending, and both ends start with a letter or both with a digit. */
export function isCodeRange(range: string): boolean {
  const [first = "", last = first, ...extraParts] = range.split("-");
  return (
    extraParts.length === 0 &&
    CODE_PREFIX.test(first) &&
    CODE_PREFIX.test(last) &&
    first.slice(0, last.length) <= last &&
    /^\d/.test(first) === /^\d/.test(last)
  );
}

const RANGE_SEPARATOR = / ?([-‐-―−]|\.\.+|:|\b(TO|THROUGH|THRU)\b) ?/g;
const WILDCARD = /[*%]|(?<=[\d.])X+\b/g;

/** Normalizes user input, such as "f20.0, F30 – F39", "F20 to 29" or "F2x". It does not validate the ranges. */
export function parseCodeRanges(input: string): string[] {
  return input
    .toUpperCase()
    .replaceAll(/\s+/g, " ")
    .replaceAll(RANGE_SEPARATOR, "-")
    .replaceAll(WILDCARD, "")
    .replaceAll(".", "")
    .split(/[ ,;|]/)
    .filter((range) => range && range !== "OR" && range !== "AND")
    .map((range) => range.replace(/^([A-Z])(\w*)-(?=\d)/, "$1$2-$1"));
}

/** Returns a predicate for codes without dots. A range includes every code that starts with either of its ends. */
export function createCodeMatcher(ranges: string[]): (code: string) => boolean {
  const bounds = ranges.map((range) => range.split("-"));
  return (code) => bounds.some(([first = "", last = first]) => code >= first && code.slice(0, last.length) <= last);
}

/** Mental and behavioural disorders: ICD-10 chapter F, and ICD-9 290 to 319. */
export const isPsychiatricCode = createCodeMatcher(["F", "290-319"]);
