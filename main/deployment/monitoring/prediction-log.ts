// Joins the stored scores of a frozen model to the stays that drops and imports have supplied since, which give them their outcomes.
import { type CohortRow, createCohortRow, type InpatientStay } from "../../cohort/assemble.ts";
import { labelStays } from "../../cohort/labels.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import type { Database } from "../../storage/study.ts";
import { type Coverage, isWindowCovered, selectSiteCoverage } from "../drops/coverage.ts";
import { HistoryReader } from "../drops/patient-history.ts";
import type { LabeledCohort } from "../labeled-cohort.ts";
import { listBatches, listRankedRows } from "../scoring/batch-repository.ts";
import type { RankedRow } from "../scoring/batch-row.ts";
import { createExclusionFinder } from "../scoring/screening.ts";

export interface LoggedScore {
  batchRow: RankedRow;
  listNumber: number;
  /** Equal for the scores of one stay, whichever model gave them. */
  stayKey: string;
  /** The surviving id, if the patient has been merged since. */
  patient_id: string;
  /** The stay's own site, which a pooled model's rows do not show. */
  site: string | null;
  /** The day that was known at the time of scoring, or else that of the stay. */
  dischargeDay: number | null;
  /** Null until every admission in the readmission window is known. */
  label: 0 | 1 | null;
  /** Undefined unless the stay has been imported into the study. */
  cohortRow: CohortRow | undefined;
}

export interface LabeledScore extends LoggedScore {
  label: 0 | 1;
}

/** What outcomes are derived from. */
export interface OutcomeSource {
  rules: CohortRules;
  /** The study's imports under `rules`. */
  cohort: LabeledCohort;
  /** Null if the dates are shifted, so that every window counts as complete. */
  coverage: Coverage | null;
}

export function hasOutcome(score: LoggedScore): score is LabeledScore {
  return score.label !== null;
}

/** Returns the model's rows in order of scoring, without the notes that it was trained on. */
function listScoredRows(db: Database, modelUuid: string): Pick<LoggedScore, "batchRow" | "listNumber">[] {
  return listBatches(db)
    .toReversed()
    .filter((batch) => batch.modelUuid === modelUuid)
    .flatMap(({ number }) => listRankedRows(db, number).map((batchRow) => ({ batchRow, listNumber: number })))
    .filter(({ batchRow }) => !batchRow.flags.includes("trained_on"));
}

/** `patientStays` are those of the row's patient, since encounter ids can be reused. */
function findScoredStay(
  { encounter_id, referenceDate }: RankedRow,
  patientStays: InpatientStay[],
  { noteCutoff }: CohortRules,
): InpatientStay | undefined {
  const sameEncounter = patientStays.find((stay) => stay.encounter_id === encounter_id);
  if (sameEncounter || referenceDate === null) return sameEncounter;
  const day = toEpochDay(referenceDate);
  const endedStays = patientStays.filter(({ discharged }) => discharged);
  const getDelayDays = ({ discharged }: InpatientStay) => day - toEpochDay(discharged!);
  // A note that was scored without a stay has its own date.
  return (
    endedStays.find((stay) => getDelayDays(stay) === 0) ??
    endedStays.find(
      (stay) => encounter_id === null && toEpochDay(stay.admitted) <= day && getDelayDays(stay) <= noteCutoff,
    )
  );
}

/** Whether the score used both the stay and its summary. */
function isCompleteScore({ batchRow: { flags } }: LoggedScore): boolean {
  return !flags.includes("no_summary") && !flags.includes("no_stay");
}

/** Returns each stay's first complete score, which is the one that a care team could act on, or else its first score. */
function selectScorePerStay(scores: LoggedScore[]): LoggedScore[] {
  const scoresByStay = Map.groupBy(scores, ({ stayKey }) => stayKey);
  return Array.from(scoresByStay.values(), (stayScores) => stayScores.find(isCompleteScore) ?? stayScores[0]!);
}

/** Returns one score for each stay that the model has scored, except those whose age or diagnosis later proved ineligible. */
export function listLoggedScores(
  db: Database,
  modelUuid: string,
  { rules, cohort, coverage }: OutcomeSource,
): LoggedScore[] {
  const historyReader = new HistoryReader(db);
  const cohortRowByNoteId = new Map(cohort.rows.flatMap((row) => (row.note ? [[row.note.note_id, row]] : [])));
  const cohortRowByEncounterId = new Map(
    cohort.rows.flatMap((row) => (row.stay ? [[row.stay.encounter_id, row]] : [])),
  );
  const scoredRows = listScoredRows(db, modelUuid).map((scoredRow) => {
    const { patient_id: scoredId, note_id } = scoredRow.batchRow;
    const noteRow = note_id === null ? undefined : cohortRowByNoteId.get(note_id);
    // A note without a patient id was scored with its note id as the patient id.
    const patientId = historyReader.mergers.getSurvivingId(
      scoredId === note_id ? (noteRow?.patient_id ?? scoredId) : scoredId,
    );
    const isSamePatient = noteRow && historyReader.mergers.getSurvivingId(noteRow.patient_id) === patientId;
    return { ...scoredRow, patientId, noteRow: isSamePatient ? noteRow : undefined };
  });

  const patientIds = new Set(scoredRows.map(({ patientId }) => patientId));
  const { stays, unresolvedEncounters } = historyReader.readHistories(patientIds, { includesRejected: true });
  const staysByPatient = Map.groupBy(stays, ({ patient_id }) => patient_id);
  const scoredEncounterIds = new Set(scoredRows.map(({ batchRow }) => batchRow.encounter_id));
  const hasNote = ({ encounter_id }: { encounter_id: string }) => scoredEncounterIds.has(encounter_id);
  const outcomes = labelStays(stays, { ...rules, dataEnd: Infinity, unresolvedEncounters, hasNote });
  const findExclusion = createExclusionFinder(rules);
  function deriveLabel({ encounter_id, discharged, site }: InpatientStay): LoggedScore["label"] {
    // A known readmission waits too: counting only those would inflate the rate.
    if (
      !discharged ||
      (coverage && !isWindowCovered(selectSiteCoverage(coverage, site), toEpochDay(discharged), rules.window))
    )
      return null;
    return outcomes.get(encounter_id)?.label ?? null;
  }

  const scores = scoredRows.flatMap(({ batchRow, listNumber, patientId, noteRow }): LoggedScore[] => {
    const encounter_id = batchRow.encounter_id ?? noteRow?.stay?.encounter_id ?? null;
    const stay = findScoredStay({ ...batchRow, encounter_id }, staysByPatient.get(patientId) ?? [], rules);
    const stayRow = stay && createCohortRow(stay, undefined, rules);
    if (stayRow && findExclusion(stayRow)) return [];
    const cohortRow = (stay && cohortRowByEncounterId.get(stay.encounter_id)) ?? noteRow;
    const givenLabel = cohort.labelSource === "given" ? cohortRow?.label : undefined;
    const { referenceDate, note_id } = batchRow;
    return [
      {
        batchRow,
        listNumber,
        stayKey: JSON.stringify([patientId, stay?.encounter_id ?? encounter_id ?? note_id]),
        patient_id: patientId,
        site: stay?.site ?? null,
        dischargeDay:
          referenceDate === null ? ((stayRow ?? cohortRow)?.dischargeDay ?? null) : toEpochDay(referenceDate),
        label: givenLabel ?? (stay ? deriveLabel(stay) : null),
        cohortRow,
      },
    ];
  });
  return selectScorePerStay(scores);
}
