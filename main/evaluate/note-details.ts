// What the report knows about a note beyond its cohort row: its stay's history, its label under other outcomes, and the
// hospital's own scores.
import type { InpatientStay } from "../cohort/assemble.ts";
import { getOutcomeDefinition, hasDeathData, isSameOutcome, listSupportedOutcomes } from "../cohort/outcome.ts";
import type { CohortOverview } from "../cohort/overview.ts";
import type { OutcomeRules } from "../cohort/rules.ts";
import { listInpatientStays, listUnresolvedEncounters } from "../cohort/source-record-repository.ts";
import { computeUtilizationHistories } from "../cohort/utilization-history.ts";
import { toEpochDay } from "../lib/calendar.ts";
import type { Database } from "../storage/study.ts";
import type { IncludedNote } from "./evaluation-repository.ts";
import { isRiskScoreName, listHospitalScores } from "./hospital-scores.ts";

const STANDARD_WINDOWS = [7, 30, 90];

export interface DetailedNotes {
  notes: IncludedNote[];
  /** The study's outcome comes first. Empty if the labels were imported. */
  outcomes: OutcomeRules[];
  /** The custom columns that hold a risk score. */
  scoreColumns: string[];
}

/** Each alternative differs from the study's outcome in one respect, and `stays` have the columns for it. */
function listOutcomes({ rule, outcome, window, countDeaths }: OutcomeRules, stays: InpatientStay[]): OutcomeRules[] {
  const studyOutcome = { rule, outcome, window, countDeaths };
  // The cms-like rule never counts a planned readmission.
  const kinds = listSupportedOutcomes(stays).filter((kind) => rule === "standard" || kind !== "unplanned");
  const alternatives = [
    ...STANDARD_WINDOWS.map((days) => ({ ...studyOutcome, window: days })),
    ...kinds.map((kind) => ({ ...studyOutcome, outcome: kind })),
    ...(hasDeathData(stays) ? [{ ...studyOutcome, countDeaths: !countDeaths }] : []),
  ];
  return [studyOutcome, ...alternatives.filter((alternative) => !isSameOutcome(alternative, studyOutcome))];
}

/** Returns a function from a test note to its label under each of `outcomes`. */
function createRelabeler(
  db: Database,
  { dataEnd }: CohortOverview,
  stays: InpatientStay[],
  testNotes: IncludedNote[],
  outcomes: OutcomeRules[],
): (note: IncludedNote) => (number | null)[] {
  const patientIds = new Set(testNotes.map(({ patient_id }) => patient_id));
  const encounterIds = new Set(testNotes.map(({ encounter_id }) => encounter_id));
  const patientStays = stays.filter(({ patient_id }) => patientIds.has(patient_id));
  const { unresolvedEncounters } = listUnresolvedEncounters(db);
  const outcomesByEncounter = outcomes.map((rules) =>
    getOutcomeDefinition(rules).labelStays(patientStays, {
      dataEnd: dataEnd === null ? Infinity : toEpochDay(dataEnd),
      unresolvedEncounters,
      hasNote: ({ encounter_id }) => encounterIds.has(encounter_id),
    }),
  );
  return ({ encounter_id }) => outcomesByEncounter.map((labeled) => labeled.get(encounter_id ?? "")?.label ?? null);
}

/** Returns copies of `notes` with the optional fields that the cohort table lacks. */
export function addNoteDetails(db: Database, cohort: CohortOverview, notes: IncludedNote[]): DetailedNotes {
  const stays = listInpatientStays(db);
  const staysById = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const histories = computeUtilizationHistories(stays, []);
  const outcomes = cohort.labelSource === "derived" ? listOutcomes(cohort.rules, stays) : [];
  const testNotes = notes.filter(({ split }) => split === "test");
  const getOutcomeLabels = createRelabeler(db, cohort, stays, testNotes, outcomes);
  const scores = listHospitalScores(db, notes).filter(({ column }) => isRiskScoreName(column));
  const detailedNotes = notes.map((note): IncludedNote => {
    const encounterId = note.encounter_id ?? "";
    const isTestNote = note.split === "test";
    return {
      ...note,
      priorStayCount: histories.get(encounterId)?.past_year,
      stayDays: histories.get(encounterId)?.stay_days,
      againstAdvice: staysById.get(encounterId)?.against_advice,
      outcomeLabels: isTestNote ? getOutcomeLabels(note) : undefined,
      hospitalScores: isTestNote ? scores.map(({ valuesByNoteId }) => valuesByNoteId.get(note.note_id)) : undefined,
    };
  });
  return { notes: detailedNotes, outcomes, scoreColumns: scores.map(({ column }) => column) };
}
