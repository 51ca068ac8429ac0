// Caveats that apply to a whole batch. Their text is stored with the batch, and printed on each of its lists.
import { getFieldTitle } from "../../cohort/coded-fields.ts";
import { formatCount, formatList } from "../../lib/format.ts";

export type BatchNotice =
  | { kind: "syntheticModel" }
  | { kind: "provisionalRisks"; minEventCount: number }
  | { kind: "unknownSite"; noteCount: number; fallbackSite: string }
  | { kind: "missingStays"; noteCount: number }
  | { kind: "missingFields"; fields: string[] }
  | { kind: "skippedFilter"; filter: string }
  /** `periods` are phrases such as "from 2026-03-02 to 2026-03-08". */
  | { kind: "historyGaps"; periods: string[]; stayCount: number }
  | { kind: "noFallbackModel"; stayCount: number }
  | { kind: "missingPassThrough"; columns: string[] };

export function formatBatchNotice(notice: BatchNotice): string {
  switch (notice.kind) {
    case "syntheticModel":
      return "The model was trained on synthetic data. Its risks say nothing about real patients.";
    case "provisionalRisks":
      return `The risks are provisional: they were calibrated on fewer than ${notice.minEventCount} readmissions.`;
    case "unknownSite":
      return (
        `The model was not trained on the site of ${formatCount(notice.noteCount, "note")}, so the model of its largest site, ` +
        `${notice.fallbackSite}, was used. Those risks may be too high or too low.`
      );
    case "missingStays":
      return (
        `No stay was found for ${formatCount(notice.noteCount, "note")}, so an average admission history was imputed. ` +
        "Add the admissions table to use the actual history."
      );
    case "missingFields":
      return `These files lack fields that the model reads, so averages were imputed: ${formatList(notice.fields.map(getFieldTitle))}.`;
    case "skippedFilter":
      return `These files have no ${notice.filter}, so that eligibility filter was not applied.`;
    case "historyGaps":
      return (
        `The study lacks the admissions ${formatList(notice.periods)}, so the risks of ${formatCount(notice.stayCount, "stay")} ` +
        "may be too low. Drop the admissions of those dates to complete the history."
      );
    case "noFallbackModel":
      return (
        `This model has no fallback on coded fields, so it gives no risk to ${formatCount(notice.stayCount, "stay")} without a ` +
        "discharge summary. Freezing a model that was trained with an admissions table adds one."
      );
    case "missingPassThrough":
      return `These files lack pass-through columns of earlier lists: ${formatList(notice.columns)}.`;
  }
}
