// An episode of care is a run of one patient's inpatient stays that overlap or continue each other.
import { type Timestamp, toEpochDay } from "../lib/calendar.ts";
import { compareStrings } from "../lib/compare-strings.ts";

/** The columns of an inpatient stay that labeling reads. Flags are 0, 1, or null if the extract lacks them. */
export interface DatedStay {
  encounter_id: string;
  patient_id: string;
  admitted: Timestamp;
  discharged: Timestamp | null;
  died: number | null;
  death_date?: Timestamp | null;
  planned?: number | null;
  against_advice?: number | null;
  /** Discharged to another hospital or unit, or coded as "still a patient". */
  transferred?: number | null;
  on_leave?: number | null;
  /** The principal diagnosis's ICD code. */
  principal?: string | null;
  /** The date that is implausibly in the future; see `flagFutureDatedStays`. */
  futureDated?: "admitted" | "discharged";
}

export interface Episode {
  /** In order of admission; never empty. */
  stays: DatedStay[];
  /** An epoch day. */
  startDay: number;
  /** An epoch day, or Infinity if the episode is still open. */
  endDay: number;
}

/** Returns an epoch day, or Infinity if the stay is still open. */
export function getDischargeDay(stay: DatedStay): number {
  return stay.discharged === null ? Infinity : toEpochDay(stay.discharged);
}

/** Returns the latest admission or discharge day of the stays that are not future-dated. */
export function getLatestDay(stays: DatedStay[]): number {
  let latestDay = -Infinity;
  for (const { admitted, discharged, futureDated } of stays)
    if (!futureDated) latestDay = Math.max(latestDay, toEpochDay(admitted), toEpochDay(discharged ?? admitted));
  return latestDay;
}

function compareByAdmission(a: DatedStay, b: DatedStay): number {
  return compareStrings(a.admitted, b.admitted) || compareStrings(a.encounter_id, b.encounter_id);
}

/** Returns how many days after this stay's discharge an admission still continues its episode. */
function getContinuationDays(stay: DatedStay, maxLeaveDays: number): number {
  if (stay.on_leave) return maxLeaveDays;
  return stay.transferred ? 1 : 0;
}

/**
 * Groups one patient's `stays` into episodes, in chronological order. Omits stays with invalid dates: future-dated,
 * discharged before admission, or never discharged although the patient was admitted on a later day.
 */
export function buildEpisodes(stays: DatedStay[], maxLeaveDays = 30): Episode[] {
  const sortedStays = stays.filter(({ futureDated }) => !futureDated).sort(compareByAdmission);
  const lastStay = sortedStays.at(-1);
  const lastAdmissionDay = lastStay ? toEpochDay(lastStay.admitted) : 0;
  const episodes: Episode[] = [];
  let episode: Episode | undefined;
  // The last admission day that continues `episode`, and the admission day of the stay that determined it.
  let continuationDeadline = -Infinity;
  let closingStayStartDay = -Infinity;
  for (const stay of sortedStays) {
    const startDay = toEpochDay(stay.admitted);
    const endDay = getDischargeDay(stay);
    if (endDay < startDay || (endDay === Infinity && lastAdmissionDay > startDay)) continue;
    if (!episode || startDay > continuationDeadline) {
      episode = { stays: [], startDay, endDay };
      episodes.push(episode);
    }
    episode.stays.push(stay);
    if (endDay < episode.endDay) continue;
    const deadline = endDay + getContinuationDays(stay, maxLeaveDays);
    // Two rows with the same dates can disagree on the discharge disposition.
    const hasSameDates = startDay === closingStayStartDay && endDay === episode.endDay;
    continuationDeadline = hasSameDates ? Math.max(continuationDeadline, deadline) : deadline;
    closingStayStartDay = startDay;
    episode.endDay = endDay;
  }
  return episodes;
}

/** If a larger fraction of the stays lies in the future, the dates are taken to be shifted rather than mistyped. */
const MAX_FUTURE_DATED_FRACTION = 0.01;

/**
 * Sets `futureDated` on stays with a date after `latestPlausibleDate`, if they are rare. Such a stay would otherwise
 * move the end of the data, and absorb the patient's later stays into its episode.
 */
export function flagFutureDatedStays(stays: DatedStay[], latestPlausibleDate: Timestamp): void {
  const futureStays = stays.filter(
    ({ admitted, discharged }) => admitted > latestPlausibleDate || (discharged ?? "") > latestPlausibleDate,
  );
  const maxCount = Math.max(1, MAX_FUTURE_DATED_FRACTION * stays.length);
  if (futureStays.length > maxCount || futureStays.length >= stays.length / 2) return;
  for (const stay of futureStays) stay.futureDated = stay.admitted > latestPlausibleDate ? "admitted" : "discharged";
}
