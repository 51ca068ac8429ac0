import { buildEpisodes, type DatedStay } from "./episodes.ts";

/**
 * Whether an imported label column flags the readmission itself, as hospitals often do, and not the index stay. That is
 * so if the column agrees better with "this stay is a readmission" than with "a readmission follows", and most of the
 * stays that it flags are readmissions.
 */
export function isReadmissionFlagColumn(labelByStay: Map<DatedStay, 0 | 1 | null>, windowDays: number): boolean {
  let agreementMargin = 0;
  let flaggedReadmissionMargin = 0;
  for (const patientStays of Map.groupBy(labelByStay.keys(), ({ patient_id }) => patient_id).values()) {
    const episodes = buildEpisodes(patientStays, windowDays);
    const isReadmission = (index: number) =>
      (episodes[index]?.startDay ?? Infinity) - (episodes[index - 1]?.endDay ?? -Infinity) <= windowDays;
    for (const [index, { stays }] of episodes.entries()) {
      for (const stay of stays) {
        const label = labelByStay.get(stay);
        if (label === null) continue;
        const isFlagged = label === 1;
        agreementMargin += Number(isReadmission(index) === isFlagged) - Number(isReadmission(index + 1) === isFlagged);
        if (isFlagged) flaggedReadmissionMargin += isReadmission(index) ? 1 : -1;
      }
    }
  }
  return agreementMargin > 0 && flaggedReadmissionMargin > 0;
}
