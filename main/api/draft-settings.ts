import { z } from "zod";
import { DraftSettings, readDraftSettings, saveDraftSettings } from "../pipeline/draft-settings.ts";
import { studyProcedure } from "./procedure.ts";

export const draftSettingsRouter = {
  read: studyProcedure.handler(({ context }) => readDraftSettings(context.study)),

  /**
   * Merges `changes` into the draft and returns the result. Each of `revertedNames` reverts to the study's value; an
   * undefined property could not say so, because the RPC encoding drops it.
   */
  update: studyProcedure
    .input(z.object({ changes: DraftSettings, revertedNames: z.array(DraftSettings.keyof()) }))
    .handler(({ input: { changes, revertedNames }, context: { study } }) => {
      const draft = { ...readDraftSettings(study), ...changes };
      for (const name of revertedNames) delete draft[name];
      saveDraftSettings(study, draft);
      return readDraftSettings(study);
    }),
};
