// The renderer imports this module, so it must not depend on Node.
import { formatList } from "../lib/format.ts";
import type { LabelSource } from "./assemble.ts";
import { getOutcomeDefinition } from "./outcome.ts";
import { type CohortRules, getRuleTitle } from "./rules.ts";

function formatOutcome(rules: CohortRules, labelSource: LabelSource): string {
  if (labelSource === "given") return "labels as imported";
  return `${getOutcomeDefinition(rules).title} by the ${getRuleTitle(rules.rule)} rule`;
}

/** Returns a short phrase for each main rule, and for each other rule that is not at its default. */
export function formatRulesSummary(rules: CohortRules, labelSource: LabelSource = "derived"): string[] {
  const { ages, diagnoses, dataEnd, noteCutoff } = rules;
  const diagnosisKind = rules.principal ? "principal diagnosis" : "diagnoses";
  return [
    formatOutcome(rules, labelSource),
    ages ? `ages ${ages.min} to ${ages.max}` : "any age",
    diagnoses ? `${diagnosisKind} ${formatList(diagnoses, "disjunction")}` : "any diagnosis",
    `notes filed by day ${noteCutoff}`,
    `split by ${rules.split}`,
    dataEnd !== "auto" && `end of data ${dataEnd}`,
    rules.pooled && "sites pooled",
    rules.outcomeText === "keep" && "label leakage kept",
    rules.boilerplate === "skip" && "boilerplate skipped",
  ].filter((phrase) => phrase !== false);
}
