// Explains one risk: the model's additive terms as percentage points, with their descriptions.
import { sum } from "simple-statistics";
import { type Calibration, computeLogOdds } from "../../classify/calibration.ts";
import type { NoteFeatures } from "../../classify/features.ts";
import { type DecomposableModel, decomposeLogit, type LogitDecomposition } from "../../classify/logit-decomposition.ts";
import type { Scorer } from "../../classify/scorer.ts";
import { CODED_FIELD_DEFINITIONS, type CodedFields, getFieldTitle } from "../../cohort/coded-fields.ts";
import { MAX_DAYS_SINCE_LAST_EPISODE } from "../../cohort/utilization-history.ts";
import { formatList } from "../../lib/format.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import type { Attribution } from "./batch-row.ts";
import { formatContribution, type RiskBreakdown, type RiskContribution } from "./risk-breakdown.ts";

const MAX_RISK_FACTORS = 3;
/** An effect below one percentage point is not reported as a risk factor. */
const MIN_RISK_FACTOR_EFFECT = 0.01;
const MAX_NAMED_CONTRIBUTIONS = 8;
const MIN_NAMED_EFFECT = 0.005;
const OCCLUDED_SENTENCE_COUNT = 3;
const MAX_ABSENT_WORDS = 3;
/** Below this difference in log odds, the sigmoid's secant is replaced by its tangent. */
const MIN_SECANT_WIDTH = 1e-6;

export interface ExplainedRisk {
  /** The descriptions of the contributions that increase the risk most. */
  reasons: string[];
  /** The sentences whose removal changes the risk most. */
  sentences: Attribution[];
  breakdown: RiskBreakdown;
  /** The contribution of every sentence, including those that `breakdown` sums. */
  sentenceContributions: RiskContribution[];
}

function describeField(field: string, value: number | string): string {
  const title = getFieldTitle(field);
  if (field === "days_since_last" && value === MAX_DAYS_SINCE_LAST_EPISODE) return "No recent earlier episode";
  // A custom column has no definition.
  if (CODED_FIELD_DEFINITIONS[field]?.[1] === "flag") return value ? title : `${title}: no`;
  return `${title}: ${value}${field === "stay_days" ? " days" : ""}`;
}

/** A care team learns little from the number of diagnosis groups, or from a condition that the patient lacks. */
function isSecondaryField(field: string, value: number | string): boolean {
  if (field === "days_since_last") return value === MAX_DAYS_SINCE_LAST_EPISODE;
  return field === "diagnosis_groups" || (field in CODED_FIELD_DEFINITIONS && value === 0);
}

function describeAbsence({ absenceTerm, absentWordTerms }: LogitDecomposition): string {
  const words = [...absentWordTerms]
    .filter(([, term]) => term * absenceTerm > 0)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .slice(0, MAX_ABSENT_WORDS)
    .map(([word]) => `“${word}”`);
  return words.length > 0 ? `The text lacks ${formatList(words)}` : "Words that the text lacks";
}

/** Each `effect` is an uncalibrated logit. The site's term is omitted, so it is a part of the baseline. */
function listLogitContributions(decomposition: LogitDecomposition, fields: CodedFields): RiskContribution[] {
  const { fieldTerms, sentenceTerms, absenceTerm, unassignedTerm, residualTerm } = decomposition;
  const contributions: RiskContribution[] = [
    { kind: "absence", text: describeAbsence(decomposition), effect: absenceTerm },
    { kind: "absence", text: "What the text lacks, or implies only as a whole", effect: residualTerm },
    { kind: "other", text: "Other text", effect: unassignedTerm },
  ];
  for (const [field, effect] of fieldTerms)
    if (field !== "site") contributions.push({ kind: "field", text: describeField(field, fields[field]!), effect });
  for (const [text, effect] of sentenceTerms) contributions.push({ kind: "sentence", text, effect });
  return contributions.filter(({ effect }) => effect !== 0);
}

function sumEffects(contributions: RiskContribution[]): number {
  return sum(contributions.map(({ effect }) => effect));
}

/** Names the largest contributions, always including the top risk factors, and sums the others. */
function summarizeContributions(contributions: RiskContribution[]): RiskContribution[] {
  const candidates = contributions
    .filter(({ kind, effect }) => kind !== "other" && Math.abs(effect) >= MIN_NAMED_EFFECT)
    .sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const named = new Set(candidates.filter(({ effect }) => effect > 0).slice(0, MAX_RISK_FACTORS));
  for (const candidate of candidates) if (named.size < MAX_NAMED_CONTRIBUTIONS) named.add(candidate);
  const unnamedByText = Map.groupBy(
    contributions.filter((contribution) => !named.has(contribution)),
    ({ kind }) => (kind === "field" ? "All other coded fields" : "All other text"),
  );
  return [
    ...[...named].sort((a, b) => b.effect - a.effect),
    ...Array.from(unnamedByText, ([text, group]) => ({ kind: "other" as const, text, effect: sumEffects(group) })),
  ];
}

/** A secondary field is a risk factor only if there is no other, and a sum of small contributions only if there is neither. */
function selectRiskFactors(contributions: RiskContribution[], fields: CodedFields): string[] {
  const secondaryTexts = new Set(
    Object.entries(fields).flatMap(([field, value]) =>
      isSecondaryField(field, value) ? describeField(field, value) : [],
    ),
  );
  const { primary, secondary, other } = Object.groupBy(
    contributions.filter(({ effect }) => effect >= MIN_RISK_FACTOR_EFFECT),
    ({ kind, text }) => {
      if (kind === "other") return kind;
      return secondaryTexts.has(text) ? "secondary" : "primary";
    },
  );
  const factors = primary ?? secondary;
  if (factors) return factors.slice(0, MAX_RISK_FACTORS).map(formatContribution);
  return other ? ["Many factors, each with a small effect"] : [];
}

/** `probability` is the output of `scorer` for `note`. */
export async function explainRisk(
  note: NoteFeatures,
  probability: number,
  scorer: Scorer,
  model: DecomposableModel & { calibration: Calibration },
): Promise<ExplainedRisk> {
  const { slope } = model.calibration;
  const decomposition = await decomposeLogit(note, probability, scorer, model);
  const logitContributions = listLogitContributions(decomposition, note.fields);
  const logOdds = computeLogOdds(probability, model.calibration);
  const logOddsChange = slope * sumEffects(logitContributions);
  const risk = sigmoid(logOdds);
  const baselineRisk = sigmoid(logOdds - logOddsChange);
  // One factor converts every term to a change in risk, so that the effects add up and do not depend on an order.
  const riskPerLogOdds =
    Math.abs(logOddsChange) < MIN_SECANT_WIDTH ? risk * (1 - risk) : (risk - baselineRisk) / logOddsChange;
  const allContributions = logitContributions.map((contribution) => ({
    ...contribution,
    effect: contribution.effect * slope * riskPerLogOdds,
  }));
  const contributions = summarizeContributions(allContributions);
  const occlusions = Array.from(decomposition.occlusionTerms, ([text, term]) => ({
    text,
    effect: risk - sigmoid(logOdds - slope * term),
  }));
  return {
    reasons: selectRiskFactors(contributions, note.fields),
    sentences: occlusions.sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, OCCLUDED_SENTENCE_COUNT),
    breakdown: { baselineRisk, contributions },
    sentenceContributions: allContributions.filter(({ kind }) => kind === "sentence"),
  };
}
