// What a study remembers about the values of its coded columns.
import { UserError } from "../../lib/errors.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { valueAnswersSerializer, valueQuestionsSerializer } from "./drop-serializers.ts";

interface FieldValuePair {
  /** The name of a categorical coded field. */
  field: string;
  value: string;
}

export interface ValueAnswer extends FieldValuePair {
  /** The value that is read in its place. Null if it equals no known value. */
  knownValue: string | null;
}

/** A value in a drop that the model has not seen. */
export interface ValueQuestion extends FieldValuePair {
  /** Its column's name in the drop's files. */
  column: string;
  rowCount: number;
  knownValues: string[];
}

export const valueAnswersSetting = defineSetting("value answers", valueAnswersSerializer);
/** The questions that stopped the last drop, for the window to show. */
export const valueQuestionsSetting = defineSetting("value questions", valueQuestionsSerializer);

/** Values that differ only in letter case have the same key. */
export function getValueKey({ field, value }: FieldValuePair): string {
  return `${field}\n${value.toLowerCase()}`;
}

/** Each of `newAnswers` replaces any earlier answer about its value. */
export function saveValueAnswers(db: Database, newAnswers: ValueAnswer[]): void {
  const answers = [...(valueAnswersSetting.read(db) ?? []), ...newAnswers];
  valueAnswersSetting.write(db, [...new Map(answers.map((answer) => [getValueKey(answer), answer])).values()]);
}

/** Deletes the answers about `value`, in any field. Throws if there is none. */
export function deleteValueAnswers(db: Database, value: string): void {
  const answers = valueAnswersSetting.read(db) ?? [];
  const remainingAnswers = answers.filter((answer) => answer.value.toLowerCase() !== value.toLowerCase());
  if (remainingAnswers.length === answers.length)
    throw new UserError("not_found", `The study remembers no answer about "${value}".`);
  valueAnswersSetting.write(db, remainingAnswers);
}
