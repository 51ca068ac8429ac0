// The language model's zero-shot answers, and the state that a job keeps across the crashes of its workers.
import type { InFlightState } from "../lib/crash-isolation.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Database } from "../storage/study.ts";
import { buildNoteIdLookupSql } from "../summarize/summary-repository.ts";
import { imputedCountsSerializer, skippedTextsSerializer, zeroShotInFlightSerializer } from "./classify-serializers.ts";
import { computeModelKey, type ModelSpec } from "./spec.ts";

export interface ZeroShotInFlightState extends InFlightState {
  /** Identifies the model, the prompt and the input. Answers are stored under it. */
  configId: number;
}

export interface SkippedText {
  bodyId: number;
  configId: number;
  input: string;
}

export const zeroShotInFlightSetting = defineSetting("zero-shot in flight", zeroShotInFlightSerializer);

/** The texts on which the language model has crashed twice in the current job. */
export const skippedTextsSetting = defineSetting("zero-shot skipped", skippedTextsSerializer);

/** By model key. */
const imputedCountsSetting = defineSetting("zero-shot imputed counts", imputedCountsSerializer);

/** Returns the probability of "yes" by text id. */
export function readAnswers(db: Database, configId: number): Map<number, number> {
  const sql = "SELECT body_id, probability FROM answer WHERE recipe_id = :configId";
  return new Map(db.prepare<{ configId: number }, [number, number]>(sql).raw().all({ configId }));
}

export function createAnswerWriter(db: Database, configId: number): (bodyId: number, probability: number) => void {
  const insert = db.prepare(
    "INSERT INTO answer (body_id, recipe_id, probability) VALUES (:bodyId, :configId, :probability)",
  );
  return (bodyId, probability) => void insert.run({ bodyId, configId, probability });
}

/** Returns the notes that the current job has skipped, by input. */
export function listSkippedNotes(db: Database): { input: string; noteIds: string[] }[] {
  const selectNoteId = db.prepare<{ bodyId: number }, string>(`SELECT ${buildNoteIdLookupSql(":bodyId")}`).pluck();
  return Array.from(
    Map.groupBy(skippedTextsSetting.read(db) ?? [], ({ input }) => input),
    ([input, texts]) => ({ input, noteIds: texts.map(({ bodyId }) => selectNoteId.get({ bodyId })!) }),
  );
}

export function saveImputedNoteCount(db: Database, spec: ModelSpec, noteCount: number): void {
  imputedCountsSetting.write(db, { ...imputedCountsSetting.read(db), [computeModelKey(spec)]: noteCount });
}

/** Returns how many dev and test notes of a zero-shot run got the median score after crashes. It is 0 for any other run. */
export function countImputedNotes(db: Database, spec: ModelSpec): number {
  return imputedCountsSetting.read(db)?.[computeModelKey(spec)] ?? 0;
}
