import { ReviewOptions } from "../../deployment/review/options.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

/** Stores the strongest phrases and the most confident errors. They quote notes, so the result carries neither. */
export const reviewJob = defineJob({
  schema: ReviewOptions,
  screen: "review",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { getReportableRuns, loadSiteModels } = await import("../../evaluate/study-evaluation.ts");
    const { reviewPhrases } = await import("../../deployment/review/phrase-review.ts");
    const { reviewErrors } = await import("../../deployment/review/error-review.ts");
    const { scoreColumnsCache } = await import("../../deployment/review/review-repository.ts");
    return async ({ top }, { study, progress }) => {
      progress.startPhase("Loading the predictions", 0);
      const sites = loadSiteModels(study.db, getReportableRuns(study.db).runs);
      reviewPhrases(study.db, sites, progress);
      scoreColumnsCache.persist(study.db);
      if (top !== undefined) await reviewErrors(study, sites, top, progress);
    };
  },
  formatResult: () => ["Reviewed the model on the train and dev splits."],
  formatWindowResult: () => [],
});
