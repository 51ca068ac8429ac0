import {
  type CodedField,
  listFieldMeanings,
  VALUE_MEANING_TITLES,
  type ValueMeaning,
} from "../../main/ingest/mapping/value-meanings.ts";
import { Select, type SelectOption } from "../components/controls.tsx";
import "./question-card.css";

export interface LabeledValue {
  value: string;
  label: string;
  meaning: ValueMeaning | null;
}

interface ValueMeaningFieldsProps {
  legend: string;
  field: CodedField;
  values: LabeledValue[];
  onChange: (value: string, meaning: ValueMeaning) => void;
}

/** A selector of the meaning of each value of one column. */
export function ValueMeaningFields({ legend, field, values, onChange }: ValueMeaningFieldsProps) {
  const options = listFieldMeanings(field).map((meaning): SelectOption<ValueMeaning> => [
    meaning,
    VALUE_MEANING_TITLES[meaning],
  ]);
  return (
    <fieldset className="value-meanings">
      <legend>{legend}</legend>
      {values.map(({ value, label, meaning }) => (
        <Select<ValueMeaning | "">
          key={value}
          label={label}
          value={meaning ?? ""}
          options={meaning ? options : [["", "Choose…"], ...options]}
          onChange={(newMeaning) => newMeaning && onChange(value, newMeaning)}
        />
      ))}
    </fieldset>
  );
}
