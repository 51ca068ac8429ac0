// Derives each stay's readmission label from its patient's admissions.
import { type Timestamp, toEpochDay } from "../lib/calendar.ts";
import { buildEpisodes, type DatedStay, type Episode, getDischargeDay } from "./episodes.ts";
import { isPsychiatricCode } from "./icd-code-ranges.ts";
import type { ExclusionReason, OutcomeRules } from "./rules.ts";

/** An encounter that belongs to no episode but could be a readmission, such as a stay rejected at import. */
export interface UnresolvedEncounter {
  patient_id: string;
  /** Null if the admission date is unknown. */
  admitted: Timestamp | null;
}

export interface StayOutcome {
  label: 0 | 1 | null;
  excluded: ExclusionReason | null;
  /** The first stay of the qualifying readmission or, for label 0, of the first episode after the window. Null for a death. */
  nextAdmission: { encounter_id: string; admitted: Timestamp; daysAfterDischarge: number } | null;
}

/** What labeling needs to know of the extract, beside its stays. */
export interface FollowUp {
  /** The end of follow-up: an epoch day, or Infinity. */
  dataEnd: number;
  unresolvedEncounters?: UnresolvedEncounter[];
  /** Breaks ties between stays that end the same episode. */
  hasNote?: (stay: DatedStay) => boolean;
}

export type LabelingOptions = FollowUp & Pick<OutcomeRules, "window"> & Partial<OutcomeRules>;

/** The cms-like rule excludes a stay that is followed by an admission within this many days. */
const EARLY_READMISSION_DAYS = 2;

function createUnlabeledOutcome(reason: ExclusionReason): StayOutcome {
  return { label: null, excluded: reason, nextAdmission: null };
}

/** Whether `episode` would count as a readmission; null if a missing principal diagnosis leaves that unknown. */
function isQualifyingEpisode({ stays }: Episode, { rule, outcome }: LabelingOptions): boolean | null {
  if ((rule === "cms-like" || outcome === "unplanned") && stays[0]?.planned) return false;
  if (outcome !== "psychiatric") return true;
  if (stays.some(({ principal }) => principal && isPsychiatricCode(principal))) return true;
  return stays.every(({ principal }) => principal) ? false : null;
}

/** Selects the stay that carries the label: by latest discharge day, latest admission, having a note, and then id. */
function selectIndexStay({ stays, endDay }: Episode, { hasNote }: LabelingOptions): DatedStay {
  const closingStays = stays.filter((stay) => getDischargeDay(stay) === endDay);
  const lastAdmitted = closingStays.at(-1)!;
  // An admission date without a time ties with any time on that day.
  const isTied = (stay: DatedStay) => lastAdmitted.admitted.startsWith(stay.admitted);
  return closingStays.findLast((stay) => isTied(stay) && hasNote?.(stay)) ?? lastAdmitted;
}

/**
 * Returns a predicate: whether one of `admissionTimes` may fall in the `windowDays` after a discharge day. A null time
 * may fall in any window. Call the predicate with ascending days.
 */
function createWindowOverlapPredicate(
  admissionTimes: (Timestamp | null)[],
  windowDays: number,
): (dischargeDay: number) => boolean {
  if (admissionTimes.includes(null)) return () => true;
  const days = admissionTimes.flatMap((time) => (time ? toEpochDay(time) : [])).sort((a, b) => a - b);
  let cursor = 0;
  return (dischargeDay) => {
    while ((days[cursor] ?? Infinity) <= dischargeDay) cursor++;
    return (days[cursor] ?? Infinity) <= dischargeDay + windowDays;
  };
}

/** Returns null if the admission date itself is the implausible one, so that the true date is unknown. */
function getInvalidStayAdmission({ admitted, discharged, futureDated }: DatedStay): Timestamp | null {
  return futureDated === "admitted" && discharged ? null : admitted;
}

/** Returns the epoch days on which one patient's `stays` record a death. Rows can disagree, or give it only once. */
function listDeathDays(stays: DatedStay[]): number[] {
  return stays.flatMap(({ death_date, died, discharged }) => {
    const deathTime = death_date ?? (died ? discharged : null);
    return deathTime ? toEpochDay(deathTime) : [];
  });
}

/** Writes the outcomes of one patient's `stays` into `outcomes`, where each starts as `invalid_dates`. */
function labelPatientStays(
  stays: DatedStay[],
  unresolvedEncounters: UnresolvedEncounter[],
  options: LabelingOptions,
  outcomes: Map<string, StayOutcome>,
): void {
  const { window: windowDays, dataEnd } = options;
  const isCmsLike = options.rule === "cms-like";
  const episodes = buildEpisodes(stays, windowDays);
  for (const episode of episodes)
    for (const stay of episode.stays) outcomes.set(stay.encounter_id, createUnlabeledOutcome("transfer"));
  const invalidStays = stays.filter(({ encounter_id }) => outcomes.get(encounter_id)?.excluded === "invalid_dates");
  const hasUnresolvedAdmission = createWindowOverlapPredicate(
    [...unresolvedEncounters.map(({ admitted }) => admitted), ...invalidStays.map(getInvalidStayAdmission)],
    windowDays,
  );
  const qualifications = episodes.map((episode) => isQualifyingEpisode(episode, options));
  const deathDays = options.countDeaths ? listDeathDays(stays) : [];
  let hasDied = false;

  const computeOutcome = (indexStay: DatedStay, { endDay }: Episode, episodeIndex: number): StayOutcome => {
    if (endDay === Infinity) return createUnlabeledOutcome("still_admitted");
    if (hasDied) return createUnlabeledOutcome("died_in_hospital");
    // This applies to readmitted patients too; keeping only them would inflate the last month's rate.
    if (dataEnd - endDay < windowDays) return createUnlabeledOutcome("short_follow_up");
    if (isCmsLike && indexStay.against_advice) return createUnlabeledOutcome("against_advice");

    const getDaysUntil = (index: number) => (episodes[index]?.startDay ?? Infinity) - endDay;
    const getAdmission = (index: number): StayOutcome["nextAdmission"] => {
      const stay = episodes[index]?.stays[0];
      if (!stay) return null;
      return { encounter_id: stay.encounter_id, admitted: stay.admitted, daysAfterDischarge: getDaysUntil(index) };
    };
    let nextIndex = episodeIndex + 1;
    if (isCmsLike && getDaysUntil(nextIndex) <= EARLY_READMISSION_DAYS) return createUnlabeledOutcome("early_return");
    let isIndeterminate = hasUnresolvedAdmission(endDay);
    for (; getDaysUntil(nextIndex) <= windowDays; nextIndex++) {
      if (qualifications[nextIndex]) return { label: 1, excluded: null, nextAdmission: getAdmission(nextIndex) };
      isIndeterminate ||= qualifications[nextIndex] === null;
    }
    if (deathDays.some((day) => day >= endDay && day <= endDay + windowDays))
      return { label: 1, excluded: null, nextAdmission: null };
    if (isIndeterminate) return createUnlabeledOutcome("doubtful_return");
    return { label: 0, excluded: null, nextAdmission: getAdmission(nextIndex) };
  };

  for (const [episodeIndex, episode] of episodes.entries()) {
    hasDied ||= episode.stays.some(({ died }) => died);
    const indexStay = selectIndexStay(episode, options);
    outcomes.set(indexStay.encounter_id, computeOutcome(indexStay, episode, episodeIndex));
  }
}

/** Returns each stay's outcome by encounter id. `stays` must hold every inpatient stay, before any eligibility filter. */
export function labelStays(stays: DatedStay[], options: LabelingOptions): Map<string, StayOutcome> {
  const outcomes = new Map(stays.map((stay) => [stay.encounter_id, createUnlabeledOutcome("invalid_dates")]));
  const unresolvedByPatient = Map.groupBy(options.unresolvedEncounters ?? [], ({ patient_id }) => patient_id);
  for (const [patientId, patientStays] of Map.groupBy(stays, (stay) => stay.patient_id))
    labelPatientStays(patientStays, unresolvedByPatient.get(patientId) ?? [], options, outcomes);
  return outcomes;
}
