import { testScoringCount } from "../classify/run-repository.ts";
import { countImputedNotes } from "../classify/zero-shot-repository.ts";
import { getCurrentCohort } from "../cohort/cohort-repository.ts";
import { listExcludedRows, listIncludedNotes } from "../evaluate/evaluation-repository.ts";
import { evaluateSite } from "../evaluate/evaluation.ts";
import { addNoteDetails } from "../evaluate/note-details.ts";
import { getReportableRuns, loadSiteModels } from "../evaluate/study-evaluation.ts";
import { NO_SUPPLEMENTARY_ANALYSES, supplementaryAnalysesSetting } from "../evaluate/supplementary-analyses.ts";
import { countCompletedAuditEvents } from "../storage/audit-repository.ts";
import type { Database } from "../storage/study.ts";
import { isSyntheticStudy } from "../storage/synthetic-data-repository.ts";
import { countRatings } from "../summarize/rating-repository.ts";
import { countQualityFlags, currentSummarySet } from "../summarize/summary-repository.ts";
import { getCapacityPercent, getPhraseInputs } from "./report-settings.ts";

/**
 * Reads the report's inputs in one transaction, and evaluates the models on the test split. The supplementary analyses
 * are empty unless current ones are stored. The result is patient data, so only `discloseStudy` may consume it.
 */
export function readStudyData(db: Database) {
  return db.transaction(() => {
    const runStatus = getReportableRuns(db);
    // A run is reportable only while the cohort is current.
    const cohort = getCurrentCohort(db)!;
    const { notes, outcomes, scoreColumns } = addNoteDetails(db, cohort, listIncludedNotes(db));
    const summarySet = currentSummarySet.read(db);
    return {
      isSynthetic: isSyntheticStudy(db),
      cohort,
      notes,
      outcomes,
      scoreColumns,
      excludedRows: listExcludedRows(db),
      summarySet,
      qualityFlagCounts: summarySet ? countQualityFlags(db, summarySet) : [],
      ratingCounts: summarySet ? countRatings(db, summarySet) : [],
      runStatus,
      imputedRuns: runStatus.runs.filter(({ spec }) => countImputedNotes(db, spec) > 0),
      evaluations: loadSiteModels(db, runStatus.runs, notes).map(evaluateSite),
      supplementaryAnalyses: supplementaryAnalysesSetting.readIfCurrent(db) ?? NO_SUPPLEMENTARY_ANALYSES,
      ...getPhraseInputs(db),
      capacityFraction: getCapacityPercent(db) / 100,
      testScoringCount: testScoringCount.read(db) ?? 0,
      exportedReportCount: countCompletedAuditEvents(db, "report"),
    };
  })();
}
export type StudyData = ReturnType<typeof readStudyData>;
