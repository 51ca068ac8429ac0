import type { ValueQuestion } from "../../main/deployment/drops/value-vocabulary.ts";
import type { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { formatCount } from "../../main/lib/format.ts";
import { Alert } from "../components/alert.tsx";
import { Select, type SelectOption } from "../components/controls.tsx";

/** For each new value, the known value that it means, or null if it means none of them. */
export type ValueChoices = Map<string, string | null>;

/** No cell has this value, because cells are trimmed. */
const NO_KNOWN_VALUE = " ";

export function toAnswerOptions(choices: ValueChoices): Pick<ScoreOptions, "recode" | "acceptValue"> {
  const entries = [...choices];
  return {
    recode: Object.fromEntries(
      entries.flatMap(([value, knownValue]) => (knownValue === null ? [] : [[value, knownValue]])),
    ),
    acceptValue: entries.filter(([, knownValue]) => knownValue === null).map(([value]) => value),
  };
}

interface ValueQuestionsProps {
  questions: ValueQuestion[];
  choices: ValueChoices;
  onChange: (choices: ValueChoices) => void;
}

/** Asks what each value that the model has not seen means. */
export function ValueQuestions({ questions, choices, onChange }: ValueQuestionsProps) {
  function choose(value: string, optionValue: string): void {
    const newChoices = new Map(choices);
    if (optionValue === "") newChoices.delete(value);
    else newChoices.set(value, optionValue === NO_KNOWN_VALUE ? null : optionValue);
    onChange(newChoices);
  }
  return (
    <>
      <Alert severity="warning">
        These files have {formatCount(questions.length, "value")} that the model has not seen. If the hospital has
        renamed a value, the risks are wrong until you say what it means. Choose below, and click Score again. The study
        remembers your answers.
      </Alert>
      <div className="toolbar">
        {questions.map(({ field, value, column, rowCount, knownValues }) => (
          <Select
            key={`${field} ${value}`}
            label={`“${value}” in ${column} (${formatCount(rowCount, "row")})`}
            value={choices.has(value) ? (choices.get(value) ?? NO_KNOWN_VALUE) : ""}
            options={[
              ["", "Choose…"],
              ...knownValues.map((knownValue): SelectOption => [knownValue, `Means “${knownValue}”`]),
              [NO_KNOWN_VALUE, "Means none of these"],
            ]}
            onChange={(optionValue) => choose(value, optionValue)}
          />
        ))}
      </div>
    </>
  );
}
