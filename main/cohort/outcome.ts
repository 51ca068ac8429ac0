// The one definition of the outcome. Labels, titles, the Methods text and the zero-shot question all derive from it.
// The renderer imports this module, so it must not depend on Node.
import type { DatedStay } from "./episodes.ts";
import { type FollowUp, labelStays, type StayOutcome } from "./labels.ts";
import type { CohortRules, OutcomeKind, OutcomeRules } from "./rules.ts";

export interface OutcomeDefinition {
  /** Such as "unplanned readmission or death". */
  eventTitle: string;
  /** Such as "30-day unplanned readmission or death". */
  title: string;
  /** Such as "unplanned readmission or death within 30 days of discharge". */
  description: string;
  /** The sentences of the Methods section that say how the labels are derived. */
  methodText: string;
  /** The zero-shot instruction. It is part of each cached answer's key. */
  question: string;
  /** Returns each stay's outcome by encounter id. `stays` must hold every inpatient stay of their patients. */
  labelStays(stays: DatedStay[], followUp: FollowUp): Map<string, StayOutcome>;
}

function excludesPlannedStays({ rule, outcome }: OutcomeRules): boolean {
  return rule === "cms-like" || outcome === "unplanned";
}

function formatReadmission(rules: OutcomeRules): string {
  const planning = excludesPlannedStays(rules) ? "unplanned " : "";
  return `${planning}${rules.outcome === "psychiatric" ? "psychiatric " : ""}readmission`;
}

function formatQuestion(rules: OutcomeRules): string {
  const cause = rules.outcome === "psychiatric" ? " for a psychiatric reason" : "";
  const readmission = excludesPlannedStays(rules)
    ? `have an unplanned readmission to hospital${cause}`
    : `be readmitted to hospital${cause}`;
  const event = rules.countDeaths ? `${readmission}, or die,` : readmission;
  return `Will this patient ${event} within ${rules.window} days of this discharge? Answer with one word, Yes or No.`;
}

function formatMethodText(rules: OutcomeRules): string {
  const cause = rules.outcome === "psychiatric" ? "with a psychiatric principal diagnosis" : "for any cause";
  const sentences = [
    "The outcome was derived from the admissions table. Contiguous or overlapping stays form one episode, whose last stay is positive if",
    `another episode begins 1 to ${rules.window} calendar days after discharge, ${cause}.`,
  ];
  if (excludesPlannedStays(rules))
    sentences.push("A planned readmission does not count, and an unplanned one after it within those days does.");
  if (rules.countDeaths) sentences.push("A death within those days also counts, wherever it occurs.");
  if (rules.rule === "cms-like") {
    sentences.push(
      "Under the CMS-like rule, which is not the CMS measure, a stay is excluded if the patient left against medical advice or returned within two days.",
    );
  }
  return sentences.join(" ");
}

export function getOutcomeDefinition({ rule, outcome, window, countDeaths }: OutcomeRules): OutcomeDefinition {
  const rules = { rule, outcome, window, countDeaths };
  const readmission = formatReadmission(rules);
  const cause = outcome === "psychiatric" ? "" : " for any reason";
  const death = countDeaths ? " or death" : "";
  return {
    eventTitle: `${readmission}${death}`,
    title: `${window}-day ${readmission}${death}`,
    description: `${readmission}${cause}${countDeaths ? ", or death," : ""} within ${window} days of discharge`,
    methodText: formatMethodText(rules),
    question: formatQuestion(rules),
    labelStays: (stays, followUp) => labelStays(stays, { ...followUp, ...rules }),
  };
}

/** Whether both rules give every stay the same label. */
export function isSameOutcome(first: OutcomeRules, second: OutcomeRules): boolean {
  const keys = ["rule", "outcome", "window", "countDeaths"] satisfies (keyof CohortRules)[];
  return keys.every((key) => first[key] === second[key]);
}

/** Returns the outcomes that `stays` have the columns for. */
export function listSupportedOutcomes(stays: DatedStay[]): OutcomeKind[] {
  const outcomes: OutcomeKind[] = ["any"];
  if (stays.some(({ planned }) => typeof planned === "number")) outcomes.push("unplanned");
  if (stays.some(({ principal }) => principal)) outcomes.push("psychiatric");
  return outcomes;
}

/** Whether `stays` have any date of death. Without one, only deaths in hospital can be counted. */
export function hasDeathData(stays: DatedStay[]): boolean {
  return stays.some(({ death_date }) => death_date);
}
