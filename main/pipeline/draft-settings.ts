// The settings that the user has edited in the window and not run yet. They are in an encrypted file of their own,
// because a running job can hold the database's write lock.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { TrainOptions } from "../classify/options.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import { CohortRules } from "../cohort/rules.ts";
import { DRAFT_SETTINGS_FILE, EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import type { Study } from "../storage/study.ts";
import { Aspect, Prompts } from "../summarize/prompts.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { draftSettingsSerializer } from "./pipeline-serializers.ts";

/** A draft is saved while the user types, so only types are checked here. The job checks the ranges. */
export const DraftSettings = z
  .object({
    rules: CohortRules.extend({
      window: z.number(),
      ages: z.object({ min: z.number(), max: z.number() }).nullable(),
      diagnoses: z.array(z.string()).nullable(),
      dataEnd: z.string(),
      noteCutoff: z.number(),
    }),
    prompts: Prompts.extend({ aspects: z.array(Aspect.extend({ name: z.string(), instruction: z.string() })) }),
    summarizer: z.string(),
    maxTokens: z.number(),
    classifiers: z.array(z.string()),
    zeroShot: z.boolean(),
    votesOnly: z.boolean(),
    classWeights: z.boolean(),
    seeds: z.number(),
    epochs: z.number(),
    device: TrainOptions.shape.device.unwrap(),
  })
  .partial();
export type DraftSettings = z.infer<typeof DraftSettings>;

/** The settings that the study itself records when a job runs with them. */
const RECORDED_SETTING_NAMES = ["rules", "prompts", "summarizer", "maxTokens"] as const;

export function saveDraftSettings(study: Study, draft: DraftSettings): void {
  new EncryptedFileStore(study, ".").writeValue(DRAFT_SETTINGS_FILE, draftSettingsSerializer, draft);
}

/**
 * Returns the draft, after deleting each setting that a job has since applied. A stale copy of one would otherwise
 * revert a later command or protocol. For an absent setting, the window shows what the study last used.
 */
export function readDraftSettings(study: Study): DraftSettings {
  const store = new EncryptedFileStore(study, ".");
  const draft = store.readDiscardableValue(DRAFT_SETTINGS_FILE, draftSettingsSerializer, "draft settings") ?? {};
  const { prompts, summarizer, maxTokens } = currentSummarySet.read(study.db) ?? {};
  const recorded = { rules: cohortOverviewSetting.read(study.db)?.rules, prompts, summarizer, maxTokens };
  // A job records its options after parsing, which normalizes them.
  const normalized = {
    ...draft,
    rules: CohortRules.safeParse(draft.rules).data,
    prompts: Prompts.safeParse(draft.prompts).data,
  };
  const appliedNames = RECORDED_SETTING_NAMES.filter(
    (name) => normalized[name] !== undefined && isDeepStrictEqual(normalized[name], recorded[name]),
  );
  for (const name of appliedNames) delete draft[name];
  if (appliedNames.length > 0) saveDraftSettings(study, draft);
  return draft;
}
