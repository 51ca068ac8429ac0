// A risk as a baseline plus additive contributions. The renderer imports this file.

/** "absence" is the effect of what the text lacks. "other" sums the contributions that are too small to name. */
export type ContributionKind = "field" | "sentence" | "absence" | "other";

export interface RiskContribution {
  kind: ContributionKind;
  /** For a sentence, the sentence as written. Otherwise, a description. */
  text: string;
  /** The change in risk, as a fraction. */
  effect: number;
}

/** `baselineRisk` plus the effects of `contributions` equals the risk. */
export interface RiskBreakdown {
  /** The model's risk for average coded fields and average text, at the patient's site. */
  baselineRisk: number;
  /** In descending order of effect, except that "other" is last. */
  contributions: RiskContribution[];
}

/** In characters. */
const MAX_QUOTE_LENGTH = 140;

/** Puts a sentence on one line and in quotation marks. A long one is truncated at a word boundary. */
export function formatContribution({ kind, text }: RiskContribution): string {
  if (kind !== "sentence") return text;
  const line = text.replaceAll(/\s+/g, " ");
  if (line.length <= MAX_QUOTE_LENGTH) return `“${line}”`;
  return `“${line.slice(0, MAX_QUOTE_LENGTH).replace(/ \S*$/, "").toWellFormed()}…”`;
}

export function formatPercentagePoints(fraction: number): string {
  return `${fraction < 0 ? "−" : "+"}${Math.abs(100 * fraction).toFixed(1)}`;
}
