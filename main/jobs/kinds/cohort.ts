import type { CohortBuildResult } from "../../cohort/build.ts";
import { cohortOptionsSerializer } from "../../cohort/cohort-serializers.ts";
import { formatDataQualityFinding } from "../../cohort/data-quality-findings.ts";
import { formatBoilerplateSaving } from "../../cohort/excluded-text/boilerplate-saving.ts";
import { formatLeakageReport } from "../../cohort/leakage/describe.ts";
import { CohortOptions } from "../../cohort/options.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import {
  type CohortSiteCounts,
  countEligibleNotes,
  formatExclusionCounts,
  listSelectionBiasWarnings,
} from "../../cohort/overview.ts";
import { formatRulesSummary } from "../../cohort/rules-summary.ts";
import { ALL_SITES, getRuleTitle } from "../../cohort/rules.ts";
import { formatCount, formatPercent } from "../../lib/format.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

function formatSiteCounts({ site, total, train, dev, test }: CohortSiteCounts): string {
  const splitCounts = `${train.noteCount} train, ${dev.noteCount} dev, ${test.noteCount} test`;
  const rate = formatPercent(total.positiveCount / total.noteCount);
  const siteTitle = site === ALL_SITES ? "All sites" : `Site ${site}`;
  return `${siteTitle}: ${formatCount(total.noteCount, "note")} (${splitCounts}), ${rate} readmitted.`;
}

function formatReadmissionRates({ countsByRule, rules }: CohortBuildResult): string[] {
  const predicate =
    rules.outcome === "any" && !rules.countDeaths
      ? "are readmitted"
      : `have the outcome, ${getOutcomeDefinition({ ...rules, rule: "standard" }).eventTitle}`;
  return countsByRule
    .filter(({ noteCount }) => noteCount > 0)
    .map(({ rule, noteCount, positiveCount }) => {
      const rate = formatPercent(positiveCount / noteCount);
      return `By the ${getRuleTitle(rule)} rule, ${positiveCount} of ${noteCount} (${rate}) ${predicate}.`;
    });
}

function formatExcludedText({ rules, leakage, boilerplateSaving, userRedactedNoteCount }: CohortBuildResult): string[] {
  const messages = formatLeakageReport(leakage);
  if (userRedactedNoteCount > 0)
    messages.push(
      `The phrases and sections that you excluded were removed from ${formatCount(userRedactedNoteCount, "note")}.`,
    );
  if (boilerplateSaving) {
    const isSkipped = rules.boilerplate === "skip";
    const offer = isSkipped
      ? ""
      : " Read the passages with `triptych passages`, and then skip them (--boilerplate skip).";
    messages.push(formatBoilerplateSaving(boilerplateSaving, isSkipped) + offer);
  }
  return messages;
}

function formatResult(result: CohortBuildResult): string[] {
  const findings = result.findings.map(
    (finding) => formatDataQualityFinding(finding) + (finding.count === null ? "" : ` Count: ${finding.count}.`),
  );
  if (result.labelSource === "none")
    return ["The notes have no labels yet: add an admissions table, or a table with a `label` column.", ...findings];
  const exclusions = result.exclusions.length > 0 ? ` The others are excluded (${formatExclusionCounts(result)}).` : "";
  return [
    `The cohort has ${formatCount(countEligibleNotes(result), "eligible note")}.${exclusions}`,
    ...(result.sites.length === 0
      ? ["Nothing can be summarized or trained. Relax the cohort's rules, or import the missing notes."]
      : []),
    `Rules: ${formatRulesSummary(result.rules, result.labelSource).join("; ")}.`,
    ...result.sites.map(formatSiteCounts),
    ...formatReadmissionRates(result),
    ...listSelectionBiasWarnings(result),
    ...findings,
    ...formatExcludedText(result),
    ...(result.splitError ? [result.splitError] : []),
  ];
}

/** A later build does not apply a paused change to the excluded text, so that change stays pending. */
function supersedes(later: CohortOptions, earlier: CohortOptions): boolean {
  return (earlier.exclude ?? earlier.include) === undefined || hasSameOptions(later, earlier);
}

export const cohortJob = defineJob({
  schema: CohortOptions,
  screen: "cohort",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: { serializer: cohortOptionsSerializer, persistsFailure: false, supersedes },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { buildCohort } = await import("../../cohort/build.ts");
    return (options, { study, progress }) => buildCohort(study.db, options, progress);
  },
  formatResult,
});
