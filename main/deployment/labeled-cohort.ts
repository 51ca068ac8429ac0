// The study's stays, labeled by a frozen model's cohort rules. It is built in memory, and the study's own cohort is unchanged.
import type { ScorerCache } from "../classify/scorer-cache.ts";
import { type AssembledCohort, assembleCohort, type CohortRow } from "../cohort/assemble.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import type { CohortRules } from "../cohort/rules.ts";
import {
  listEmergencyVisits,
  listInpatientStays,
  listNoteMetadata,
  listUnresolvedEncounters,
} from "../cohort/source-record-repository.ts";
import type { Database } from "../storage/study.ts";
import {
  type EncounterHistory,
  type InferenceContext,
  predictRisks,
  type PreprocessedNote,
  preprocessNotes,
  type WithNote,
} from "./inference.ts";
import type { Predictor } from "./registry/frozen-model.ts";

export interface LabeledCohort extends AssembledCohort {
  history: EncounterHistory;
}

export interface ScoredCohortNote<Row extends CohortRow> extends PreprocessedNote<Row> {
  risk: number;
}

/** `dataEnd` defaults to that of the study's own cohort. */
export function buildLabeledCohort(
  db: Database,
  rules: CohortRules,
  dataEnd = cohortOverviewSetting.read(db)?.rules.dataEnd ?? "auto",
): LabeledCohort {
  const stays = listInpatientStays(db);
  const { unresolvedEncounters } = listUnresolvedEncounters(db);
  // The splits are unused here, and a split by time would exclude stays.
  const cohort = assembleCohort(
    stays,
    listNoteMetadata(db),
    { ...rules, dataEnd, split: "patient" },
    unresolvedEncounters,
  );
  return { ...cohort, history: { stays, emergencyVisits: listEmergencyVisits(db) } };
}

/** Scores `rows` of the study with `predictor`. Omits the notes that could not be summarized. */
export async function scoreCohortRows<Row extends CohortRow>(
  rows: WithNote<Row>[],
  history: EncounterHistory,
  predictor: Predictor,
  scorers: ScorerCache,
  context: InferenceContext,
): Promise<ScoredCohortNote<Row>[]> {
  const { notes } = await preprocessNotes(context.study.db, rows, history, predictor, context);
  const risks = await predictRisks(predictor.siteModels, notes, scorers, context.progress);
  return notes.map((note, index) => ({ ...note, risk: risks[index]! }));
}
