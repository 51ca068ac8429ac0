import { MonitorOptions } from "../../deployment/evaluation-options.ts";
import { monitorOptionsSerializer } from "../../deployment/options-serializers.ts";
import { buildMonitoringFindings, describeBlockedPeriod, formatFindings } from "../../report/deployment/findings.ts";
import type { MonitoringResult } from "../../report/deployment/monitoring-report.ts";
import { describeWrittenReport } from "../../report/report-file-names.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

function describeOutputs({ closedExport }: MonitoringResult, { out }: MonitorOptions): string[] {
  if (out === undefined) return [];
  const sentences = [describeWrittenReport(out)];
  if (!closedExport) return sentences;
  const { period, blockedPeriod, hasChangedSinceClosing } = closedExport;
  sentences.push(
    period === null
      ? "The files have no figures, because no complete period has enough stays with outcomes yet."
      : `The files cover ${period}. Later stays are added once their period is complete and has enough of them.`,
  );
  if (blockedPeriod) {
    sentences.push(
      `${describeBlockedPeriod(blockedPeriod)} Score the missing admissions, or confirm that none is missing (--confirm, of the drops command). ` +
        "If they can never be supplied, skip the gap (--skip-gaps): no export will then have those stays.",
    );
  }
  if (hasChangedSinceClosing)
    sentences.push(
      "Some of those stays have changed since their first export. The files keep the figures of that export.",
    );
  return sentences;
}

export const monitorJob = defineJob({
  schema: MonitorOptions,
  screen: "deploy",
  getPaths: ({ out, summarizer }) => [out, summarizer],
  secretFields: [],
  maxRestarts: 8,
  persistence: {
    serializer: monitorOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { monitorModel } = await import("../../deployment/monitoring/monitor.ts");
    const { publishMonitoringReport } = await import("../../report/deployment/monitoring-report.ts");
    const { requireReplaceableReport } = await import("../../report/deployment/publish.ts");
    const { lastMonitoring } = await import("../../report/deployment/saved-reports.ts");
    return async (options, { study, progress, crashCount }) => {
      await requireReplaceableReport(study.db, options.out, "monitoring");
      const inputHashes = lastMonitoring.hashInputs(study.db);
      const monitoring = await monitorModel(study, options, progress, crashCount);
      progress.startPhase("Writing the report", 0);
      return publishMonitoringReport(study.db, monitoring, options, inputHashes);
    };
  },
  formatResult: (result: MonitoringResult, options) => [
    ...formatFindings(buildMonitoringFindings(result)),
    ...describeOutputs(result, options),
  ],
  // The Deploy screen shows the findings in the report.
  formatWindowResult: describeOutputs,
});
