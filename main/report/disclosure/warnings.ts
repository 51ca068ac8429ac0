// The study report's warnings. Their texts are published, so every count and site name in them passes disclosure control.
import { MIN_CALIBRATION_EVENTS } from "../../classify/calibration.ts";
import { formatCandidateTitle } from "../../classify/families.ts";
import { describeStaleRuns } from "../../classify/run-status.ts";
import { formatDataQualityFinding } from "../../cohort/data-quality-findings.ts";
import { formatLeakageWarning } from "../../cohort/leakage/counts.ts";
import { type CellCounts, countPatients, type DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import type { IncludedNote } from "../../evaluate/evaluation-repository.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import { EXTRACTIVE } from "../../summarize/options.ts";
import { formatDecimal } from "../format.ts";
import type { StudyData } from "../study-data.ts";
import { LEAKAGE_AUROC_THRESHOLD, type ReportWarning, UNREVIEWED_PHRASE_WARNING } from "../warnings.ts";
import type { DisclosedEvaluation } from "./evaluation.ts";
import { listSelectionBiasWarnings } from "./selection-bias.ts";
import type { SiteGroup } from "./sites.ts";

const MAX_LISTED_MODELS = 3;
const MAX_LISTED_SITES = 6;

export interface WarningContext {
  data: StudyData;
  groups: SiteGroup[];
  reportedEvaluations: DisclosedEvaluation[];
  disclosure: DisclosureControl;
  /** Must apply disclosure control. */
  formatNoteCount(noteCount: number, patientCount?: number): string;
}

function findSiteGroup(groups: SiteGroup[], site: string): SiteGroup | undefined {
  return groups.find(({ memberSites }) => memberSites.includes(site));
}

function createStudyWarning(kind: string, text: string): ReportWarning {
  return { kind, site: null, text };
}

/**
 * Leaking notes are a subset of the site's notes, and mostly of its readmissions. An exact count is therefore
 * published only if it is not small, and neither is its difference from those two totals.
 */
function formatLeakageCount(cell: CellCounts, siteNotes: IncludedNote[], disclosure: DisclosureControl): string {
  const { noteCount, patientCount } = cell;
  const canReportExactly = () =>
    patientCount >= MIN_CELL_SIZE &&
    countPatients(siteNotes) - patientCount >= MIN_CELL_SIZE &&
    Math.abs(countPatients(filterReadmitted(siteNotes)) - patientCount) >= MIN_CELL_SIZE;
  if (!disclosure.isEnabled || canReportExactly()) return formatCount(noteCount, "note");
  const roundedCount = disclosure.roundCount(cell);
  return roundedCount === null ? "a few notes" : `about ${formatCount(roundedCount, "note")}`;
}

function listLabelLeakageWarnings({ data, groups, disclosure }: WarningContext): ReportWarning[] {
  return (data.cohort.leakageCounts ?? []).map((counts) => {
    const group = findSiteGroup(groups, counts.site);
    // A merged or suppressed site has no published totals of its own, so its counts are always rounded.
    const siteNotes = group?.memberSites.length === 1 ? group.notes : [];
    return {
      kind: "outcome_in_text",
      site: group?.nameableSites.includes(counts.site) ? counts.site : (group?.counts.site ?? null),
      text: formatLeakageWarning(counts, (cell) => formatLeakageCount(cell, siteNotes, disclosure)),
    };
  });
}

function listHighAurocWarnings({ site, modelMetrics }: DisclosedEvaluation): ReportWarning[] {
  const suspectModels = modelMetrics
    .map((metrics) => ({ title: formatCandidateTitle(metrics), auroc: metrics.auroc.mean ?? 0 }))
    .filter(({ auroc }) => auroc > LEAKAGE_AUROC_THRESHOLD)
    .sort((a, b) => b.auroc - a.auroc);
  if (suspectModels.length === 0) return [];
  const items = suspectModels
    .slice(0, MAX_LISTED_MODELS)
    .map(({ title, auroc }) => `${title} (${formatDecimal(auroc, 2)})`);
  if (suspectModels.length > items.length) items.push(formatCount(suspectModels.length - items.length, "other model"));
  const text =
    `Suspected data leakage in ${items.join("; ")}. An AUROC above ${formatDecimal(LEAKAGE_AUROC_THRESHOLD, 2)} far exceeds published results for readmission. ` +
    "Check for notes written after the readmission, and for patients with several ids.";
  return [{ kind: "suspect_leakage", site, text }];
}

function describeMergedSites({ memberSites, nameableSites }: SiteGroup): string {
  const names = nameableSites.length > MAX_LISTED_SITES ? [`${nameableSites.length} sites`] : [...nameableSites];
  if (nameableSites.length < memberSites.length) names.push("sites too small to name");
  return `This group consists of ${formatList(names)}. Each has too few test patients to be reported separately, so their test splits are evaluated as one.`;
}

function listSiteWarnings(group: SiteGroup, { data, reportedEvaluations }: WarningContext): ReportWarning[] {
  const { site } = group.counts;
  const evaluations = data.evaluations.filter((evaluation) => group.memberSites.includes(evaluation.site));
  if (evaluations.length === 0) {
    const text = "There is no current model. A site needs test notes, and both classes in its train split.";
    return [{ kind: "no_model", site, text }];
  }
  if (!reportedEvaluations.some((evaluation) => evaluation.site === site)) {
    const text =
      `The test results are suppressed, because one outcome class has fewer than ${MIN_CELL_SIZE} patients. ` +
      "The analyst can see them in Triptych. A longer study period, or one model for all sites, would give a larger test split.";
    return [{ kind: "too_few_patients", site, text }];
  }

  const warnings: ReportWarning[] = [];
  if (group.memberSites.length > 1) warnings.push({ kind: "merged_sites", site, text: describeMergedSites(group) });
  if (
    evaluations.some(({ selected }) => (selected.seedRuns[0]?.calibration?.eventCount ?? 0) < MIN_CALIBRATION_EVENTS)
  ) {
    const text = `The predicted risks are provisional: they were calibrated on fewer than ${MIN_CALIBRATION_EVENTS} readmissions.`;
    warnings.push({ kind: "provisional", site, text });
  }
  return warnings;
}

function listSummaryWarnings({ summarySet, excludedRows }: StudyData): ReportWarning[] {
  const warnings: ReportWarning[] = [];
  if (summarySet?.summarizer === EXTRACTIVE) {
    const text =
      "The summaries are from the built-in extractive summarizer, which uses no language model. It is a baseline, not the paper's method.";
    warnings.push(createStudyWarning("extractive", text));
  }
  if (excludedRows.some(({ reason }) => reason === "no_summary")) {
    const text = "Part of the cohort is not summarized. The analysis includes only the notes that have every summary.";
    warnings.push(createStudyWarning("partial", text));
  }
  return warnings;
}

function listFailedRunWarnings({ data, groups }: WarningContext): ReportWarning[] {
  return data.runStatus.runs
    .filter(({ failure }) => failure)
    .map((run) => ({
      kind: "failed_run",
      site: findSiteGroup(groups, run.site)?.counts.site ?? null,
      text: `Seed ${run.seed} of ${formatCandidateTitle(run)} failed, and is excluded from all means. ${run.failure}`,
    }));
}

/** The text has no count, because the count would nearly always be a small cell. */
function listImputedScoreWarnings({ data, groups }: WarningContext): ReportWarning[] {
  return data.imputedRuns.map((run) => ({
    kind: "imputed_scores",
    site: findSiteGroup(groups, run.site)?.counts.site ?? null,
    text: `${formatCandidateTitle(run)} crashed on one or more notes, which were given the site's median score.`,
  }));
}

function listStaleRunWarnings({ runStatus: { runs, stale } }: StudyData): ReportWarning[] {
  const excludedReasons = describeStaleRuns(stale.filter((run) => !runs.includes(run)));
  const reportedReasons = describeStaleRuns(stale.filter((run) => runs.includes(run)));
  return [
    ...excludedReasons.map((reason) => `Stale runs are excluded. ${reason}`),
    ...reportedReasons.map((reason) => `Training again would replace some of these runs. ${reason}`),
  ].map((text) => createStudyWarning("stale", text));
}

function listDataQualityWarnings(context: WarningContext): ReportWarning[] {
  return context.data.cohort.findings.map((finding) => {
    const { count, patientCount } = finding;
    const countText = count === null ? "" : ` Count: ${context.formatNoteCount(count, patientCount)}.`;
    return createStudyWarning("cohort", formatDataQualityFinding(finding) + countText);
  });
}

/** Returns the warnings in order of severity, highest first. */
export function discloseWarnings(context: WarningContext): ReportWarning[] {
  return [
    ...listLabelLeakageWarnings(context),
    ...(context.data.hasUnreviewedPhrase ? [UNREVIEWED_PHRASE_WARNING] : []),
    ...context.reportedEvaluations.flatMap(listHighAurocWarnings),
    ...listSelectionBiasWarnings(context.groups, context.data.excludedRows, context.disclosure),
    ...context.groups.flatMap((group) => listSiteWarnings(group, context)),
    ...listSummaryWarnings(context.data),
    ...listFailedRunWarnings(context),
    ...listImputedScoreWarnings(context),
    ...listStaleRunWarnings(context.data),
    ...listDataQualityWarnings(context),
  ];
}
