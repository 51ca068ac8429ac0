// Decides which discharges of a batch are ranked, and by which note: the cohort rules, without those that need an outcome.
import { type CohortRow, createCohortRow, type InpatientStay, type CohortNote } from "../../cohort/assemble.ts";
import {
  createEligibilityFilter,
  type EligibilityCriterion,
  type EligibilityFilter,
} from "../../cohort/eligibility.ts";
import { labelStays } from "../../cohort/labels.ts";
import { selectNote } from "../../cohort/note-selection.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { formatEpochDay, type Timestamp, toEpochDay } from "../../lib/calendar.ts";
import { type BatchLinks, linkBatchNotes } from "./batch-linkage.ts";
import { type BatchRowIdentity, isUnrankedReason, type UnrankedReason } from "./batch-row.ts";
import type { SummaryPredicate } from "./discharge-summaries.ts";
import { listPeriodStays } from "./drop-period.ts";
import type { ListFilter } from "./options.ts";
import type { ScoringInput } from "./scoring-input.ts";

export interface ScreenedDischarge extends CohortRow {
  /** Null if the discharge is to be ranked. Without a `note`, the fallback model then scores it. */
  unrankedReason: UnrankedReason | null;
  nextAdmissionTime: Timestamp | null;
}

export interface ScreeningPolicy extends Pick<ListFilter, "from" | "to"> {
  rules: CohortRules;
  isSummary: SummaryPredicate;
  hasFallbackModel: boolean;
}

/** A stay with one of its notes, or either one alone. */
interface CandidateDischarge {
  row: CohortRow;
  /** Takes precedence over every other reason. */
  overridingReason?: UnrankedReason;
  /** Applies only if there is no other reason. */
  defaultReason?: UnrankedReason;
}

/** R69 and 799.9, "illness, unspecified", stand in for a diagnosis until the stay is coded. */
const PLACEHOLDER_CODE = /^(R69|7999)$/;

export function getRowIdentity({ stay, note, patient_id, site, dischargeDay }: CohortRow) {
  return {
    note_id: note?.note_id ?? null,
    patient_id,
    encounter_id: stay?.encounter_id ?? note?.encounter_id ?? null,
    site,
    discharged: stay?.discharged?.slice(0, 10) ?? null,
    referenceDate: dischargeDay === null ? null : formatEpochDay(dischargeDay),
  } satisfies BatchRowIdentity;
}

export function listUnknownCriteria({ age, codes }: CohortRow): EligibilityCriterion[] {
  const criteria: EligibilityCriterion[] = age === null ? ["age"] : [];
  return codes.every((code) => PLACEHOLDER_CODE.test(code)) ? [...criteria, "diagnosis"] : criteria;
}

/** The finder returns the criterion that a row is known to fail. Unlike in the cohort, an unknown value excludes nobody. */
export function createExclusionFinder(rules: CohortRules): (row: CohortRow) => EligibilityCriterion | null {
  const filtersByUnknownCriteria = new Map<string, EligibilityFilter>();
  return (row) => {
    const unknownCriteria = listUnknownCriteria(row);
    const attributes = { age: row.age, codes: unknownCriteria.includes("diagnosis") ? [] : row.codes };
    // A filter skips each criterion that its rows have no data for.
    const filter = filtersByUnknownCriteria.getOrInsertComputed(unknownCriteria.join(), () =>
      createEligibilityFilter([attributes], rules),
    );
    return filter.getExclusionReason(attributes);
  };
}

/** Returns the stay's summary as the cohort would select it or, failing that, one that was signed after the cutoff. */
function selectSummary(stay: InpatientStay, stayNotes: CohortNote[], { rules, isSummary }: ScreeningPolicy) {
  const summaries = stayNotes.filter((note) => isSummary(note, stay));
  const timelySelection = selectNote(stay, summaries, rules.noteCutoff);
  const isLate = timelySelection === "late_note";
  const selection = isLate ? selectNote(stay, summaries, Infinity) : timelySelection;
  return { summary: typeof selection === "string" ? undefined : selection, isLate };
}

function listStayCandidates(
  stay: InpatientStay,
  stayNotes: CohortNote[],
  input: ScoringInput,
  policy: ScreeningPolicy,
): CandidateDischarge[] {
  const stayRow = createCohortRow(stay, undefined, policy.rules);
  const { sameDischargeRows } = input.findEarlierScores(getRowIdentity(stayRow));
  const scoredNoteIds = sameDischargeRows.flatMap(({ note_id }) => note_id ?? []);
  const { summary, isLate } = selectSummary(stay, stayNotes, policy);
  const noteCandidates = stayNotes.map((note): CandidateDischarge => {
    const row = createCohortRow(stay, note, policy.rules);
    if (note !== summary) return { row, overridingReason: "other_note" };
    // A late revision can describe the readmission, so it does not replace the summary that was scored.
    const isLateRevision = isLate && scoredNoteIds.length > 0 && !scoredNoteIds.includes(note.note_id);
    return isLateRevision ? { row, defaultReason: "late_note" } : { row };
  });
  // Another note of a stay that is already on a list does not put it on this one.
  if (summary || (sameDischargeRows.length > 0 && !input.batchStays.has(stay))) return noteCandidates;
  if (scoredNoteIds.length > 0) return [...noteCandidates, { row: stayRow, defaultReason: "scored_earlier" }];
  return [...noteCandidates, { row: stayRow, defaultReason: policy.hasFallbackModel ? undefined : "no_note" }];
}

function listCandidates(
  input: ScoringInput,
  { stayByNote, ambiguousNotes }: BatchLinks,
  policy: ScreeningPolicy,
): CandidateDischarge[] {
  const notesByStay = new Map<InpatientStay, CohortNote[]>();
  for (const [note, stay] of stayByNote) notesByStay.getOrInsert(stay, []).push(note);
  const linkedStays = new Set(notesByStay.keys());
  const periodStays = listPeriodStays(input, linkedStays, policy.rules.window, policy.from);
  const stayCandidates = [...linkedStays.union(new Set(periodStays))].flatMap((stay) =>
    listStayCandidates(stay, notesByStay.get(stay) ?? [], input, policy),
  );
  const noteCandidates = input.notes
    .filter((note) => !stayByNote.has(note))
    .map((note): CandidateDischarge => {
      const row = createCohortRow(undefined, note, policy.rules);
      if (ambiguousNotes.has(note)) return { row, overridingReason: "ambiguous_link" };
      // With an encounter table, a note without a stay is from another kind of visit. Without one, every note is ranked.
      return input.hasEncounterTable ? { row, defaultReason: "no_stay" } : { row };
    });
  return [...stayCandidates, ...noteCandidates];
}

function listDeceasedPatientIds({ stays, notes }: ScoringInput): Set<string | null> {
  const records = [...stays.filter((stay) => stay.died || stay.death_date), ...notes.filter((note) => note.death_date)];
  return new Set(records.map(({ patient_id }) => patient_id));
}

function isInDateRange(day: number | null, { from, to }: ListFilter): boolean {
  if (day === null) return !from && !to;
  return (!from || day >= toEpochDay(from)) && (!to || day <= toEpochDay(to));
}

/** `skippedFilters` are the eligibility filters for which the batch has no data. */
export function screenDischarges(
  input: ScoringInput,
  policy: ScreeningPolicy,
): { discharges: ScreenedDischarge[]; skippedFilters: string[] } {
  const { rules } = policy;
  const links = linkBatchNotes(input, rules);
  const candidates = listCandidates(input, links, policy);
  const linkedStays = new Set<object>(links.stayByNote.values());
  const outcomes = labelStays(input.stays, {
    window: rules.window,
    dataEnd: Infinity,
    hasNote: (stay) => linkedStays.has(stay),
  });
  const getOutcome = ({ stay }: CohortRow) => stay && outcomes.get(stay.encounter_id);
  const deceasedPatientIds = listDeceasedPatientIds(input);
  const findExclusion = createExclusionFinder(rules);

  function findUnrankedReason({ row, overridingReason, defaultReason }: CandidateDischarge): UnrankedReason | null {
    if (overridingReason) return overridingReason;
    // The exclusions that concern only the label, such as a short follow-up, do not apply to scoring.
    const labelExclusion = getOutcome(row)?.excluded;
    if (labelExclusion && isUnrankedReason(labelExclusion)) return labelExclusion;
    if (deceasedPatientIds.has(row.patient_id)) return "died";
    if (!isInDateRange(row.dischargeDay, policy)) return "outside_dates";
    if (rules.rule === "cms-like" && row.stay?.against_advice) return "against_advice";
    return findExclusion(row) ?? defaultReason ?? null;
  }

  const discharges = candidates.map((candidate) => ({
    ...candidate.row,
    unrankedReason: findUnrankedReason(candidate),
    nextAdmissionTime: getOutcome(candidate.row)?.nextAdmission?.admitted ?? null,
  }));
  const rowsWithStays = discharges.filter(({ stay }) => stay);
  return {
    discharges,
    skippedFilters: rowsWithStays.length > 0 ? createEligibilityFilter(rowsWithStays, rules).skippedFilters : [],
  };
}
