// Checks a drop's coded values against those that the model has seen. A hospital can rename a value at any time,
// and the model would then silently lose that risk factor.
import { CUSTOM_FIELD_PREFIX } from "../../cohort/coded-fields.ts";
import type { TableMapping } from "../../ingest/import-options.ts";
import { MAX_CODE_LENGTH } from "../../ingest/mapping/code-meanings.ts";
import { UserError } from "../../lib/errors.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import type { ScoreOptions } from "../scoring/options.ts";
import { type CodedColumn, createCellRewriter, listCodedColumns } from "./coded-columns.ts";
import type { RowObserver } from "./row-observer.ts";
import { countImportedValues } from "./value-repository.ts";
import {
  getValueKey,
  saveValueAnswers,
  type ValueAnswer,
  valueAnswersSetting,
  type ValueQuestion,
  valueQuestionsSetting,
} from "./value-vocabulary.ts";

/** The levels of each categorical field that a model reads. */
export type LevelsByField = Map<string, string[]>;

/** A value that was recoded in this drop. */
export interface AppliedRecoding {
  value: string;
  knownValue: string;
  rowCount: number;
}

interface ReviewedValue extends ValueQuestion {
  /** The value to read in its place. Null if it is read as it is, and undefined if the user must decide. */
  knownValue: string | null | undefined;
}

/** An imported value with fewer rows was too rare to get a term, and the model was trained with it imputed. */
const MAX_RARE_VALUE_ROWS = 100;
const MAX_LISTED_VALUES = 20;

function findIgnoringCase(values: string[], text: string): string | undefined {
  return values.find((value) => value === text) ?? values.find((value) => value.toLowerCase() === text.toLowerCase());
}

function formatValues(values: string[], type?: "disjunction"): string {
  const quotedValues = values.slice(0, MAX_LISTED_VALUES).map((value) => `"${value}"`);
  return formatList(values.length > MAX_LISTED_VALUES ? [...quotedValues, "more"] : quotedValues, type);
}

function formatQuestions(questions: ValueQuestion[]): string {
  const lines = Array.from(
    Map.groupBy(questions, ({ column }) => column),
    ([column, columnQuestions]) => {
      const rowCount = columnQuestions.reduce((sum, question) => sum + question.rowCount, 0);
      return (
        `Column \`${column}\` has ${formatValues(columnQuestions.map(({ value }) => value))} (${formatCount(rowCount, "row")}), ` +
        `which the model has not seen. It knows ${formatValues(columnQuestions[0]!.knownValues)}.`
      );
    },
  );
  const remediation =
    "Choose the known value that each new one means (--recode NEW=KNOWN), or accept it as a value of its own (--accept-value NEW). " +
    "The study remembers the answer. Nothing was scored.";
  return [...lines, remediation].join(" ");
}

export class ValueReview implements RowObserver {
  readonly #db: Database;
  readonly #levelsByField: LevelsByField;
  readonly #options: Pick<ScoreOptions, "recode" | "acceptValue">;
  readonly #rememberedAnswers: Map<string, ValueAnswer>;
  readonly #importedCountsByField = new Map<string, Map<string, number>>();
  /** By field and exact value. */
  readonly #reviewedValues = new Map<string, ReviewedValue>();
  readonly #newAnswers: ValueAnswer[] = [];
  #invalidAnswerMessage: string | undefined;

  constructor(db: Database, levelsByField: LevelsByField, options: Pick<ScoreOptions, "recode" | "acceptValue">) {
    this.#db = db;
    this.#levelsByField = levelsByField;
    this.#options = options;
    this.#rememberedAnswers = new Map(valueAnswersSetting.read(db)?.map((answer) => [getValueKey(answer), answer]));
  }

  observeTable(mapping: TableMapping) {
    const columns = listCodedColumns(mapping).filter(({ field }) => this.#levelsByField.has(field));
    return createCellRewriter(columns, (column, cell) => {
      const value = cell.slice(0, MAX_CODE_LENGTH);
      const reviewedValue = this.#reviewedValues.getOrInsertComputed(`${column.field}\n${value}`, () =>
        this.#reviewValue(column, value),
      );
      reviewedValue.rowCount++;
      return reviewedValue.knownValue ?? undefined;
    });
  }

  #reviewValue({ field, name }: CodedColumn, value: string): ReviewedValue {
    const knownValues = this.#levelsByField.get(field)!;
    const question = { field, value, column: name, rowCount: 0, knownValues };
    const givenAnswer = this.#readGivenAnswer(question);
    if (givenAnswer === undefined) return { ...question, knownValue: this.#resolveValue(question) };
    this.#newAnswers.push({ field, value, knownValue: givenAnswer });
    return { ...question, knownValue: givenAnswer };
  }

  /** Returns the answer in the job's options, if there is a valid one. */
  #readGivenAnswer({ value, column, knownValues }: ValueQuestion): ReviewedValue["knownValue"] {
    const { recode = {}, acceptValue = [] } = this.#options;
    const recodedValue = findIgnoringCase(Object.keys(recode), value);
    if (recodedValue === undefined) return findIgnoringCase(acceptValue, value) === undefined ? undefined : null;
    const knownValue = findIgnoringCase(knownValues, recode[recodedValue]!);
    if (knownValue === undefined) {
      this.#invalidAnswerMessage ??=
        `"${value}" cannot be recoded as "${recode[recodedValue]}" (--recode), which is not a known value of column \`${column}\`. ` +
        `Choose ${formatValues(knownValues, "disjunction")}. Nothing was scored.`;
    }
    return knownValue;
  }

  #resolveValue(question: ValueQuestion): ReviewedValue["knownValue"] {
    const { field, value, knownValues } = question;
    // A custom column's numbers are read as numbers, so "01" is the level "1".
    const isNumber = field.startsWith(CUSTOM_FIELD_PREFIX) && /^[-+]?[\d.]+$/.test(value);
    const sameValue = findIgnoringCase(knownValues, isNumber ? String(Number(value)) : value);
    // A later model can have a term for a value that was recoded for an earlier one, or lack the value that it was recoded to.
    if (sameValue !== undefined) return sameValue === value ? null : sameValue;
    const answer = this.#rememberedAnswers.get(getValueKey(question));
    if (answer && (answer.knownValue === null || knownValues.includes(answer.knownValue))) return answer.knownValue;
    return this.#isRareInImports(question) ? null : undefined;
  }

  #isRareInImports({ field, value }: ValueQuestion): boolean {
    const counts = this.#importedCountsByField.getOrInsertComputed(field, () => countImportedValues(this.#db, field));
    return (counts.get(value) ?? Infinity) <= MAX_RARE_VALUE_ROWS;
  }

  /** Call it after the files are read. If a value needs the user's decision, it stores the questions for the window, and throws. */
  requireAnswers(): void {
    if (this.#invalidAnswerMessage) throw new UserError("invalid_argument", this.#invalidAnswerMessage);
    const questions = [...this.#reviewedValues.values()].filter(({ knownValue }) => knownValue === undefined);
    if (questions.length === 0) return;
    valueQuestionsSetting.write(this.#db, questions);
    throw new UserError("needs_decision", formatQuestions(questions));
  }

  /** Omits changes of letter case. */
  listRecodings(): AppliedRecoding[] {
    return [...this.#reviewedValues.values()].flatMap(({ value, knownValue, rowCount }) =>
      knownValue && knownValue.toLowerCase() !== value.toLowerCase() ? [{ value, knownValue, rowCount }] : [],
    );
  }

  /** Call it in the transaction that stores the batch. */
  saveAnswers(): void {
    saveValueAnswers(this.#db, this.#newAnswers);
  }
}
