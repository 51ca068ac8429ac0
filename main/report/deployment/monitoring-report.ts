import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { MonitorOptions } from "../../deployment/evaluation-options.ts";
import { type ClosedSpan, poolSpans } from "../../deployment/monitoring/closed-periods.ts";
import type { MeanWithInterval, PeriodNoteStatistics } from "../../deployment/monitoring/data-drift.ts";
import type { MonitoringRun } from "../../deployment/monitoring/monitor.ts";
import { type MonitoringExportPlan, planMonitoringExport } from "../../deployment/monitoring/monitoring-export.ts";
import {
  computeMonitoringMetrics,
  type FollowUpYield,
  type MonitoringMetrics,
  type SubsetPerformance,
} from "../../deployment/monitoring/monitoring-metrics.ts";
import { getPeriodName, RECENT_WINDOW_DAYS } from "../../deployment/monitoring/periods.ts";
import type { GroupPerformance, Performance } from "../../deployment/performance.ts";
import type { FrozenModel } from "../../deployment/registry/frozen-model.ts";
import type { ReferenceDistribution } from "../../deployment/registry/reference-distribution.ts";
import { SMALL_CELL_REASON } from "../../evaluate/disclosure.ts";
import { formatLocalDate } from "../../lib/calendar.ts";
import { formatList, formatPercent } from "../../lib/format.ts";
import type { InputHashes } from "../../storage/derived-setting.ts";
import type { Database } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import { createParagraph, type IntervalRow, type ReportBlock, type ReportSection } from "../document.ts";
import { EN_DASH, formatDisclosedCount, formatEstimate, formatPercentEstimate, joinSentences } from "../format.ts";
import { buildWarningBlocks } from "../warnings.ts";
import { buildMonitoringFindings, describeBlockedPeriod, describeChallenger } from "./findings.ts";
import { buildComparisonTable, buildPerformanceTable, describeMetrics, withSiteTitles } from "./performance-tables.ts";
import { buildScreenReport, type DeploymentReportContent, exportReport, requireReplaceableReport } from "./publish.ts";
import { type DeploymentResultEntry, UNFROZEN_MODEL_NAME } from "./results-serializers.ts";
import { lastMonitoring } from "./saved-reports.ts";

const FEEDBACK_LOOP_CAVEAT =
  "Following patients up changes their outcomes. If follow-up works, high-risk patients are readmitted less often than predicted, " +
  "and the model appears worse. These metrics cannot distinguish that from drift, or show whether follow-up helps.";

const SUBSET_TITLES: Record<string, string> = {
  contacted: "Contacted",
  "not contacted": "Not contacted",
  fallback: "Scored by the fallback model",
  "discharge note": "Scored with a discharge note",
};

const MISSING_YIELD_REASONS = {
  suppressed: SMALL_CELL_REASON,
  allFollowedUp: "no week had more discharges than that",
  otherCapacity: "these periods were first exported with another number of follow-ups",
};

/** What a monitoring job returns: the screen's metrics, and what its files cover. */
export interface MonitoringResult extends MonitoringMetrics {
  /** Null unless the files have closed periods only. `period` is null if none has closed. */
  closedExport:
    | ({ period: string | null } & Pick<MonitoringExportPlan, "hasChangedSinceClosing" | "blockedPeriod">)
    | null;
}

interface PeriodChartOptions {
  metric: "auroc" | "observed_expected";
  axisLabel: string;
  /** The position of the reference line. */
  referenceValue: number;
  caption: string;
}

/** Returns no figure if fewer than two periods have the metric. */
function buildPeriodChart(
  periods: GroupPerformance[],
  { metric, axisLabel, referenceValue, caption }: PeriodChartOptions,
): ReportBlock[] {
  const rows = periods.flatMap(({ name, performance }): IntervalRow[] => {
    const { mean, interval } = performance[metric];
    return mean === null ? [] : [{ label: name, colorKey: "neutral", value: mean, interval }];
  });
  return rows.length > 1
    ? [{ kind: "figure", caption, chart: { kind: "intervals", axisLabel, referenceValue, rows } }]
    : [];
}

/** Adds the period to the name of a subset that covers only part of the report. */
function withPeriodNames(subsets: SubsetPerformance[]): GroupPerformance[] {
  return subsets.map(({ name, period, performance }) => ({ name: period ? `${name}, ${period}` : name, performance }));
}

function buildSubsetTable(subsets: SubsetPerformance[]): ReportBlock {
  const titledSubsets = subsets.map((subset) => ({ ...subset, name: SUBSET_TITLES[subset.name]! }));
  const hasContacts = subsets.some(({ name }) => name === "contacted");
  const note = hasContacts
    ? "Contacted patients were chosen for their risk, so the difference from the others is not the effect of the contact."
    : "";
  return buildPerformanceTable("By contact and by model", "Stays", withPeriodNames(titledSubsets), note);
}

function buildTrendBlocks({ cohortRules }: FrozenModel, metrics: MonitoringMetrics): ReportBlock[] {
  const { overall, byPeriod, bySite, bySubset, testAuroc } = metrics;
  const groups = [{ name: "All", performance: overall }, ...byPeriod];
  const blocks = [
    buildPerformanceTable("By period of discharge", "Period", groups, describeMetrics(cohortRules)),
    ...buildPeriodChart(byPeriod, {
      metric: "observed_expected",
      axisLabel: "Observed / expected",
      referenceValue: 1,
      caption: "Observed / expected with 95% CIs; the line is at 1",
    }),
    ...buildPeriodChart(byPeriod, {
      metric: "auroc",
      axisLabel: "AUROC",
      referenceValue: testAuroc.mean ?? 0.5,
      caption: `AUROC with 95% CIs; the line is at ${testAuroc.mean === null ? "chance" : "the model's test AUROC"}`,
    }),
  ];
  if (bySite.length > 0) blocks.push(buildPerformanceTable("By site", "Site", withPeriodNames(withSiteTitles(bySite))));
  if (bySubset.length > 0) blocks.push(buildSubsetTable(bySubset));
  return blocks;
}

function buildYieldBlock(followUpYield: FollowUpYield, weeklyCapacity: number): ReportBlock {
  if (followUpYield.status !== "estimated") {
    const reason = MISSING_YIELD_REASONS[followUpYield.status];
    return createParagraph(`The yield of each week's top ${weeklyCapacity} is not shown: ${reason}.`);
  }
  return {
    kind: "table",
    caption: `Yield if each week's ${weeklyCapacity} highest risks are followed up`,
    header: ["Period", "Followed up", "Of those, readmitted", "Of all stays, readmitted", "Readmissions reached"],
    labelColumnCount: 1,
    rows: followUpYield.rows.map(({ period, followedUp, stayCount, readmissionCount }) => [
      period,
      formatDisclosedCount(followedUp.stayCount),
      formatPercentEstimate(followedUp.observed),
      formatPercent(readmissionCount / stayCount, 0),
      readmissionCount > 0 ? formatPercent((followedUp.readmissionCount ?? 0) / readmissionCount, 0) : EN_DASH,
    ]),
    note: followUpYield.hasMergedPeriods
      ? "Periods are merged where too few patients were or were not followed up."
      : undefined,
  };
}

function buildChallengerBlocks({ modelName, challenger: comparison }: MonitoringMetrics): ReportBlock[] {
  const finding = createParagraph(describeChallenger(comparison));
  if (comparison?.status !== "compared") return [finding];
  const table = buildComparisonTable(
    "Both models on the same stays",
    [
      { name: modelName, performance: comparison.champion },
      { name: comparison.name ?? "The study's selected model", performance: comparison.challenger },
    ],
    "Stays that the newer model was trained on are excluded for both.",
  );
  return [finding, table];
}

/** These rates are small, so they get one decimal place. */
function formatOovRate({ mean, interval: [low, high] }: MeanWithInterval): string {
  return `${formatPercent(mean, 1)} (${formatPercent(low, 1)} to ${formatPercent(high, 1)})`;
}

function buildDataDriftTable(periods: PeriodNoteStatistics[], reference: ReferenceDistribution): ReportBlock {
  const referenceRow = [
    "Training notes",
    formatEstimate({ mean: reference.wordCount.mean, interval: null }, 0),
    formatPercent(reference.oovRate.mean, 1),
    formatPercent(reference.qualityFlagRate.mean, 0),
  ];
  const periodRows = periods.map(({ period, wordCount, oovRate, qualityFlagRate }) => [
    period,
    formatEstimate(wordCount, 0),
    formatOovRate(oovRate),
    qualityFlagRate ? formatPercentEstimate(qualityFlagRate) : EN_DASH,
  ]);
  return {
    kind: "table",
    caption: "The scored notes, with or without an outcome",
    header: ["Period", "Words per note", "Out-of-vocabulary words", "Notes with a flagged summary"],
    labelColumnCount: 1,
    rows: [referenceRow, ...periodRows],
    note: joinSentences(
      "An out-of-vocabulary word is one that is not among the most frequent words of the training notes.",
      periods.some(({ qualityFlagRate }) => !qualityFlagRate) && "A dash stands for none, or too few to show.",
    ),
  };
}

function buildMethods({ cohortRules }: FrozenModel): ReportBlock[] {
  return [
    "The risks are those that the model gave at the time of scoring. A stay that was scored twice counts with its first score from a discharge note, " +
      `or else its first from the fallback model. Notes that the model was trained on are excluded. The outcome is ${getOutcomeDefinition(cohortRules).description}, ` +
      "under the model's cohort rules. Confidence intervals are clustered by patient.",
    "Calibration drift is tested by comparing the readmissions with the sum of the risks, allowing for the error of the model's calibration. " +
      "Discrimination drift is tested as a decrease in AUROC from that on the model card, allowing for the error of both. " +
      `Both are tested on all stays and on the last ${RECENT_WINDOW_DAYS} days, and calibration also at each site. ` +
      "Without drift, the tests together raise a warning in about one report in twenty.",
  ].map(createParagraph);
}

function listResultEntries(metrics: MonitoringMetrics, weeklyCapacity: number): DeploymentResultEntry[] {
  const { modelName, overall, bySite, bySubset, byPeriod, followUpYield, challenger: comparison } = metrics;
  const createEntry = (group: string, performance: Performance) => ({ modelName, site: ALL_SITES, group, performance });
  const yieldRows = followUpYield.status === "estimated" ? followUpYield.rows : [];
  const entries = [
    createEntry("all", overall),
    ...bySite.map(({ name, period = "all", performance }) => ({ ...createEntry(period, performance), site: name })),
    ...byPeriod.map(({ name, performance }) => createEntry(name, performance)),
    ...yieldRows.map(({ period, followedUp }) => createEntry(`top ${weeklyCapacity} a week, ${period}`, followedUp)),
  ];
  if (comparison?.status === "compared") {
    entries.push(createEntry("compared", comparison.champion), {
      ...createEntry("compared", comparison.challenger),
      modelName: comparison.name ?? UNFROZEN_MODEL_NAME,
    });
  }
  return [...entries, ...withPeriodNames(bySubset).map(({ name, performance }) => createEntry(name, performance))];
}

/** Returns null for no spans. */
function formatSpanRange(spans: ClosedSpan[]): string | null {
  return spans.length > 0 ? getPeriodName({ first: spans[0]!.first, last: spans.at(-1)!.last }) : null;
}

function describeClosedPeriods({ spans, blockedPeriod }: MonitoringExportPlan): string {
  const range = formatSpanRange(spans);
  return joinSentences(
    `This report was exported on ${formatLocalDate()}.`,
    range && `Its figures are those of the closed periods, ${range}.`,
    "A period closes when its stays' readmission windows have ended, and its figures never change after their first export.",
    blockedPeriod && describeBlockedPeriod(blockedPeriod),
    "The warnings are based on all the data at the time of this export.",
  );
}

function describePooling(spans: ClosedSpan[]): string {
  return joinSentences(
    `The totals are pooled from the figures of ${formatList(spans.map(getPeriodName))}, which were exported separately.`,
    "A total's AUROC compares only stays that were exported together, and its interval treats the exports as independent.",
    spans.at(-1)!.figures.challenger && "The comparison with a newer model covers only the last of them.",
  );
}

/** `plan` is given for a report under disclosure control. */
function composeMonitoringReport(
  model: FrozenModel,
  metrics: MonitoringMetrics,
  weeklyCapacity: number,
  plan?: MonitoringExportPlan,
): DeploymentReportContent {
  const { sentences, warnings } = buildMonitoringFindings(metrics);
  const noteStatistics = metrics.dataDrift.byPeriod;
  if (plan?.isClosed) sentences.push(describeClosedPeriods(plan));
  const findingParagraphs = [...sentences, FEEDBACK_LOOP_CAVEAT].map(createParagraph);
  const sections: ReportSection[] = [
    { title: "Findings", blocks: [...buildWarningBlocks(warnings), ...findingParagraphs] },
  ];
  if (metrics.byPeriod.length > 0) {
    sections.push(
      { title: "Performance over time", blocks: buildTrendBlocks(model, metrics) },
      { title: "Follow-up yield", blocks: [buildYieldBlock(metrics.followUpYield, weeklyCapacity)] },
    );
    if (metrics.challenger || !plan)
      sections.push({ title: "Comparison with a newer model", blocks: buildChallengerBlocks(metrics) });
  }
  if (noteStatistics.length > 0)
    sections.push({ title: "Data drift", blocks: [buildDataDriftTable(noteStatistics, model.referenceDistribution)] });
  const poolingBlocks = plan && plan.spans.length > 1 ? [createParagraph(describePooling(plan.spans))] : [];
  sections.push({ title: "Methods", blocks: [...buildMethods(model), ...poolingBlocks] });
  return {
    title: `Monitoring of ${model.name}`,
    sections,
    results: { kind: "monitoring", warnings, entries: listResultEntries(metrics, weeklyCapacity), noteStatistics },
  };
}

/** Keeps the alerts of `screenMetrics`, which have no counts, and replaces every figure by those of `spans`. */
function toClosedPeriodMetrics(
  screenMetrics: MonitoringMetrics,
  spans: ClosedSpan[],
  weeklyCapacity: number,
): MonitoringMetrics {
  return {
    ...screenMetrics,
    ...poolSpans(spans, weeklyCapacity),
    pendingCount: null,
    // The name of a very small site may be an identifying value in the wrong column.
    coverageGaps: screenMetrics.coverageGaps.map((gap) => ({ ...gap, site: gap.site && "one site" })),
    dataDrift: { alerts: screenMetrics.dataDrift.alerts, byPeriod: spans.flatMap((span) => span.noteStatistics) },
  };
}

/**
 * Saves the report for the Deploy screen, and writes the shareable files if `options.out` is set.
 * `inputHashes` are those of `lastMonitoring` before the run.
 */
export async function publishMonitoringReport(
  db: Database,
  run: MonitoringRun,
  options: MonitorOptions,
  inputHashes: InputHashes,
): Promise<MonitoringResult> {
  const { model } = run;
  const { out: outputDirectory, top: weeklyCapacity } = options;
  const metrics = computeMonitoringMetrics(run, options);
  const screenContent = composeMonitoringReport(model, metrics, weeklyCapacity);
  const report = buildScreenReport(db, screenContent);
  lastMonitoring.write(db, { modelUuid: model.uuid, name: model.name, report, options }, inputHashes);
  if (outputDirectory === undefined) return { ...metrics, closedExport: null };
  if (isSyntheticStudy(db)) {
    await exportReport(db, model.uuid, outputDirectory, screenContent);
    return { ...metrics, closedExport: null };
  }

  // A period closes only if its report can be written.
  await requireReplaceableReport(db, outputDirectory, "monitoring", model.uuid);
  const plan = planMonitoringExport(db, run, options);
  const { spans, isClosed, hasChangedSinceClosing, blockedPeriod } = plan;
  const closedMetrics = toClosedPeriodMetrics(metrics, spans, weeklyCapacity);
  await exportReport(
    db,
    model.uuid,
    outputDirectory,
    composeMonitoringReport(model, closedMetrics, weeklyCapacity, plan),
  );
  plan.recordExport();
  const closedExport = { period: formatSpanRange(spans), hasChangedSinceClosing, blockedPeriod };
  return { ...metrics, closedExport: isClosed ? closedExport : null };
}
