import { ValidateOptions } from "../../deployment/evaluation-options.ts";
import { validateOptionsSerializer } from "../../deployment/options-serializers.ts";
import type { ValidationMetrics } from "../../deployment/validation/validation-metrics.ts";
import { buildValidationFindings, formatFindings } from "../../report/deployment/findings.ts";
import { describeWrittenReport } from "../../report/report-file-names.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

function describeOutputs({ out, keep }: ValidateOptions): string[] {
  const sentences: string[] = [];
  if (out !== undefined) sentences.push(describeWrittenReport(out));
  if (keep !== undefined)
    sentences.push(`Saved the recalibrated model as ${keep}. It is not used until you activate it.`);
  return sentences;
}

export const validateJob = defineJob({
  schema: ValidateOptions,
  screen: "deploy",
  getPaths: ({ out, summarizer }) => [out, summarizer],
  secretFields: [],
  maxRestarts: 8,
  persistence: {
    serializer: validateOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { getRegistryEntry } = await import("../../deployment/registry/frozen-model-repository.ts");
    const { saveRecalibratedModel, validateModel } = await import("../../deployment/validation/validate.ts");
    const { requireReplaceableReport } = await import("../../report/deployment/publish.ts");
    const { lastValidation } = await import("../../report/deployment/saved-reports.ts");
    const { publishValidationReport } = await import("../../report/deployment/validation-report.ts");
    return async (options, { study, progress, crashCount }) => {
      await requireReplaceableReport(
        study.db,
        options.out,
        "validation",
        getRegistryEntry(study.db, options.name).uuid,
      );
      const inputHashes = lastValidation.hashInputs(study.db);
      const validation = await validateModel(study, options, progress, crashCount);
      progress.startPhase("Writing the report", 0);
      const metrics = await publishValidationReport(study.db, validation, options, inputHashes);
      if (options.keep !== undefined) await saveRecalibratedModel(study, validation, options.keep, progress);
      return metrics;
    };
  },
  formatResult: (metrics: ValidationMetrics, options) => [
    ...formatFindings(buildValidationFindings(metrics)),
    ...describeOutputs(options),
  ],
  // The Deploy screen shows the findings in the report.
  formatWindowResult: (_metrics, options) => describeOutputs(options),
});
