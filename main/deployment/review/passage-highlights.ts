// The renderer imports this file.
import type { RiskContribution } from "../scoring/risk-breakdown.ts";

export interface HighlightSegment {
  text: string;
  /** The change in risk, if the segment is one of the passages. */
  effect: number | undefined;
}

/** Splits `text` at every occurrence of `passages`. The segments concatenate to `text`. */
export function splitAtPassages(text: string, passages: RiskContribution[]): HighlightSegment[] {
  if (passages.length === 0) return [{ text, effect: undefined }];
  const effectByText = new Map(passages.map((passage) => [passage.text, passage.effect]));
  const alternatives = [...effectByText.keys()]
    .sort((a, b) => b.length - a.length)
    .map((passage) => RegExp.escape(passage));
  return text
    .split(new RegExp(`(${alternatives.join("|")})`))
    .map((segment) => ({ text: segment, effect: effectByText.get(segment) }));
}
