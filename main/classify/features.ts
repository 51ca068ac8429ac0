import { createCohortRow, type InpatientStay, type CohortNote } from "../cohort/assemble.ts";
import { type CodedFields, extractCodedFields } from "../cohort/coded-fields.ts";
import type { CohortRules } from "../cohort/rules.ts";
import { computeUtilizationHistories, type EmergencyVisit } from "../cohort/utilization-history.ts";
import { createTextReader } from "../ingest/repositories/record-repository.ts";
import type { Database } from "../storage/study.ts";
import { createSummaryReader, currentSummarySet, type SummarySet } from "../summarize/summary-repository.ts";
import { mergeSummaries } from "./inputs.ts";

/** Everything that a model may read about one discharge. */
export interface NoteFeatures {
  fields: CodedFields;
  /** `input` is "full", "merged" or an aspect's name. */
  getText: (input: string) => string;
}

/**
 * Returns the one function from a stay and its note to a model's features, for training and scoring alike.
 * `db` holds the notes' texts and summaries. `stays` and `visits` must be the patients' complete history.
 */
export function createFeatureReader(
  db: Database,
  stays: InpatientStay[],
  visits: EmergencyVisit[],
  rules: CohortRules,
  summarySet: Pick<SummarySet, "prompts" | "configIds"> | null = currentSummarySet.read(db) ?? null,
): (stay: InpatientStay | undefined, note: CohortNote) => NoteFeatures {
  const histories = computeUtilizationHistories(stays, visits);
  const configIds = summarySet?.configIds ?? [];
  const configIdByAspect = new Map(summarySet?.prompts.aspects.map(({ name }, index) => [name, configIds[index]!]));
  const readNoteText = createTextReader(db);
  const readSummary = createSummaryReader(db);
  const readText = (bodyId: number, input: string) => {
    if (input === "full") return readNoteText(bodyId);
    if (input === "merged") return mergeSummaries(configIds.map((configId) => readSummary(bodyId, configId)!.text));
    return readSummary(bodyId, configIdByAspect.get(input)!)!.text;
  };
  return (stay, note) => ({
    fields: extractCodedFields(createCohortRow(stay, note, rules), stay && histories.get(stay.encounter_id)),
    getText: readText.bind(null, note.body_id),
  });
}
