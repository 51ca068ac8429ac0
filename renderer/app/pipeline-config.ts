import type { PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { useRuleChanges } from "../cohort/unbuilt-rules.tsx";
import { buildTrainingConfig, useSettings } from "./settings.tsx";

/** Returns the steps from cohort to zero-shot, with the settings that the screens show. */
export function usePipelineConfig(): PipelineConfigInput {
  const { settings } = useSettings();
  return { cohort: useRuleChanges(), summarize: settings, ...buildTrainingConfig(settings) };
}
