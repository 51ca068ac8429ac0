import type { ReportJobResult } from "../../report/generate-report.ts";
import { ReportOptions } from "../../report/options.ts";
import { describeWrittenReport } from "../../report/report-file-names.ts";
import { reportOptionsSerializer } from "../../report/report-serializers.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

/** Without `out`, the job only refreshes the Evaluate screen, so it is transient and is not audited as an export. */
export const reportJob = defineJob({
  schema: ReportOptions,
  screen: "evaluate",
  getPaths: ({ out }) => [out],
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: reportOptionsSerializer,
    persistsFailure: false,
    supersedes: () => true,
    isTransient: ({ out }) => out === undefined,
  },
  audit: { ...DEFAULT_AUDIT_POLICY, getAction: ({ out }) => (out === undefined ? "evaluate" : "report") },
  async loadHandler() {
    const { generateReport } = await import("../../report/generate-report.ts");
    const { computeProtocolHash } = await import("../../pipeline/protocol.ts");
    return ({ out, capacity, ...breakdownOptions }, { study, progress }) =>
      generateReport(study, out, progress, {
        capacityPercent: capacity,
        ...breakdownOptions,
        getProtocolHash: () => computeProtocolHash(study.db),
      });
  },
  formatResult: ({ outputDirectory }: ReportJobResult) => [
    outputDirectory === null ? "Evaluated the models on the test split." : describeWrittenReport(outputDirectory),
  ],
});
