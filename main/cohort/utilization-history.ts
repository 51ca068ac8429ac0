import { type Timestamp, toEpochDay } from "../lib/calendar.ts";
import { buildEpisodes, type DatedStay } from "./episodes.ts";

export interface EmergencyVisit {
  patient_id: string;
  admitted: Timestamp;
}

/** A patient's hospital use as known at a discharge. The keys are coded fields' names, which models store and hash. */
export interface UtilizationHistory {
  /** The number of earlier episodes that ended in the lookback period. */
  past_year: number;
  /** The number of days with an emergency visit in the lookback period. */
  emergency_visits: number;
  /** Days from the previous episode's end to this episode's start. */
  days_since_last: number;
  /** This episode's length of stay; null while it is open. */
  stay_days: number | null;
}

export const LOOKBACK_DAYS = 365;
/** The cap on `days_since_last`, and its value for a patient without an earlier episode. */
export const MAX_DAYS_SINCE_LAST_EPISODE = 1095;

/** Returns each stay's history by encounter id. It counts only episodes and visits before the stay's own episode. */
export function computeUtilizationHistories(
  stays: DatedStay[],
  visits: EmergencyVisit[],
): Map<string, UtilizationHistory> {
  const histories = new Map<string, UtilizationHistory>();
  const visitsByPatient = Map.groupBy(visits, (visit) => visit.patient_id);
  for (const [patientId, patientStays] of Map.groupBy(stays, (stay) => stay.patient_id)) {
    const episodes = buildEpisodes(patientStays);
    const patientVisits = visitsByPatient.get(patientId) ?? [];
    const visitDays = [...new Set(patientVisits.map(({ admitted }) => toEpochDay(admitted)))].sort((a, b) => a - b);
    // These indices bound the lookback period, which only moves forward.
    let firstEpisodeIndex = 0;
    let firstVisitIndex = 0;
    let endVisitIndex = 0;
    for (const [index, episode] of episodes.entries()) {
      const { startDay, endDay } = episode;
      const lookbackStartDay = startDay - LOOKBACK_DAYS;
      while ((episodes[firstEpisodeIndex]?.endDay ?? Infinity) < lookbackStartDay) firstEpisodeIndex++;
      while ((visitDays[firstVisitIndex] ?? Infinity) < lookbackStartDay) firstVisitIndex++;
      while ((visitDays[endVisitIndex] ?? Infinity) < startDay) endVisitIndex++;
      const history = {
        past_year: index - firstEpisodeIndex,
        emergency_visits: endVisitIndex - firstVisitIndex,
        days_since_last: Math.min(MAX_DAYS_SINCE_LAST_EPISODE, startDay - (episodes[index - 1]?.endDay ?? -Infinity)),
        stay_days: Number.isFinite(endDay) ? endDay - startDay : null,
      };
      for (const { encounter_id } of episode.stays) histories.set(encounter_id, history);
    }
  }
  return histories;
}
