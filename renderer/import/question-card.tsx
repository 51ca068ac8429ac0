import { useState } from "react";
import type { ImportDecisions } from "../../main/ingest/import-draft.ts";
import {
  DayOrigin,
  ImportOptions,
  type MappingAnswers,
  NO_ID_PREFIX,
  SITE_PLACEHOLDER,
} from "../../main/ingest/import-options.ts";
import type { ImportQuestion } from "../../main/ingest/import-question.ts";
import { IMPORT_FIELD_NAMES, IMPORT_FIELDS } from "../../main/ingest/mapping/fields.ts";
import { CODE_LISTS } from "../../main/ingest/mapping/layouts.ts";
import {
  ANY_OTHER_VALUE,
  isCodedField,
  isDispositionField,
  MAX_SAVED_VALUE_COUNT,
  VALUE_MEANING_TITLES,
  type ValueMeaning,
} from "../../main/ingest/mapping/value-meanings.ts";
import { getValidationError } from "../../main/lib/validation.ts";
import { Alert } from "../components/alert.tsx";
import { Button, Checkbox, TextField } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { ValueMeaningFields } from "./value-meanings.tsx";
import "./question-card.css";

/** An answer either amends the tables' mappings, or decides how the job treats their rows. */
export type QuestionAnswer = { answers: MappingAnswers } | { decisions: ImportDecisions };

interface AnswerChoice {
  label: string;
  answer: QuestionAnswer;
}

interface QuestionPrompt {
  title: string;
  hint: string;
  listChoices(question: ImportQuestion): AnswerChoice[];
}

const PROMPTS_BY_OPTION: Record<ImportQuestion["option"], QuestionPrompt> = {
  missingRowPolicy: {
    title: "Some rows are missing from the new files",
    hint: "Delete the missing rows if the new files replace the old ones. Keep them if the new files only add rows. You can undo either.",
    listChoices: () => [
      { label: "Keep missing rows", answer: { decisions: { missingRowPolicy: "keep" } } },
      { label: "Delete missing rows", answer: { decisions: { missingRowPolicy: "replace" } } },
    ],
  },
  leadingZeros: {
    title: "Some IDs differ only in leading zeros",
    hint: "If one patient is counted as two, their readmissions are missed.",
    listChoices: () => [
      { label: "Treat as different IDs", answer: { decisions: { leadingZeros: "different" } } },
      { label: "Treat as the same ID", answer: { decisions: { leadingZeros: "same" } } },
    ],
  },
  columnRole: {
    title: "An unused column may matter",
    hint: "It can change which stays are labelled, or which note is read.",
    listChoices: ({ column = "", choices = [] }) => [
      { label: "Leave it out", answer: { answers: { columnRole: { [column]: "unused" } } } },
      ...choices
        .flatMap((choice) => IMPORT_FIELD_NAMES.filter((field) => field === choice))
        .map((field) => ({
          label: `Use as “${IMPORT_FIELDS[field][0]}”`,
          answer: { answers: { columnRole: { [column]: field } } },
        })),
    ],
  },
  codeMeaning: {
    title: "Some values are not recognized",
    hint: "Choose the meaning of each. The study remembers your answers.",
    listChoices: ({ column = "", choices = [] }) =>
      CODE_LISTS.filter(({ id }) => choices.includes(id)).map(({ id, title }) => ({
        label: `Use “${title}”`,
        answer: { answers: { codeList: { [column]: id } } },
      })),
  },
  dayOrigin: {
    title: "Some dates are numbers",
    hint: "Choose the year that gives the right date.",
    listChoices: () =>
      DayOrigin.options.map((dayOrigin) => ({ label: `From ${dayOrigin}`, answer: { answers: { dayOrigin } } })),
  },
  truncatedNotes: {
    title: "Some notes are truncated",
    hint: "Ask for a new export if you can. A truncated note lacks its end, which usually has the discharge plan.",
    listChoices: () => [
      { label: "Keep truncated notes", answer: { decisions: { truncatedNotes: "keep" } } },
      { label: "Reject truncated notes", answer: { decisions: { truncatedNotes: "reject" } } },
    ],
  },
  idConflicts: {
    title: "Some IDs belong to other patients",
    hint: "If these files are from another site, give their IDs a prefix, and use it for each later file from that site. If they correct the earlier rows, accept them.",
    listChoices: () => [{ label: "Accept these rows", answer: { decisions: { idConflicts: "accept" } } }],
  },
  idPrefix: {
    title: "The study has several sites",
    hint: "Choose the prefix of that site's earlier files, or enter one for a new site.",
    listChoices: ({ choices = [] }) =>
      choices.map((idPrefix) => ({
        label: idPrefix === NO_ID_PREFIX ? "The site without a prefix" : `Use “${idPrefix}”`,
        answer: { decisions: { idPrefix } },
      })),
  },
  noteRows: {
    title: "Some rows can be lines or pieces",
    hint: "Look at these rows in the file: a piece ends in mid-text.",
    listChoices: ({ choices = [] }) => [
      { label: "They are whole lines", answer: { answers: { noteRows: "lines" } } },
      ...choices.map((width) => ({
        label: `They were cut at ${width}`,
        answer: { answers: { noteWidth: Number(width) } },
      })),
    ],
  },
};

interface QuestionCardProps {
  question: ImportQuestion;
  disabled: boolean;
  onAnswer: (answer: QuestionAnswer) => void;
}

function CodeMeaningForm({
  question: { column = "", field, rows, totalRowCount },
  disabled,
  onAnswer,
}: QuestionCardProps) {
  const [meanings, setMeanings] = useState(new Map<string, ValueMeaning>());
  if (!field || !isCodedField(field)) return null;
  const values = rows.map(([value = "", rowCount]) => ({
    value,
    label: `${value} (${rowCount})`,
    meaning: meanings.get(value) ?? null,
  }));
  const openCount = totalRowCount - meanings.size;
  const noteMeaning = field === "type" ? "other_note" : "valid";
  const ordinaryMeaning: ValueMeaning = isDispositionField(field) || field === "died" ? "discharged" : noteMeaning;
  const submitMeanings = () => {
    // A default would also cover the new values of later files.
    const defaults = totalRowCount > MAX_SAVED_VALUE_COUNT ? [ANY_OTHER_VALUE] : values.map(({ value }) => value);
    const entries = [...defaults.map((value) => [value, ordinaryMeaning] as const), ...meanings];
    onAnswer({ answers: { codeMeaning: { [column]: Object.fromEntries(entries) } } });
  };
  return (
    <>
      <ValueMeaningFields
        legend={`Unrecognized values of ${column}`}
        field={field}
        values={values}
        onChange={(value, meaning) => setMeanings(new Map(meanings).set(value, meaning))}
      />
      <div className="toolbar">
        <Button disabled={disabled} onClick={submitMeanings}>
          {openCount > 0 ? `Apply, with the rest as “${VALUE_MEANING_TITLES[ordinaryMeaning]}”` : "Apply"}
        </Button>
      </div>
    </>
  );
}

interface IdPrefixFieldsProps {
  decisions: ImportDecisions;
  onChange: (decisions: ImportDecisions) => void;
}

export function getIdPrefixError({ idPrefix }: ImportDecisions): string | undefined {
  return getValidationError(ImportOptions.shape.idPrefix, idPrefix);
}

export function IdPrefixFields({ decisions, onChange }: IdPrefixFieldsProps) {
  return (
    <>
      <TextField
        label="ID prefix"
        placeholder={`North, or ${SITE_PLACEHOLDER}`}
        error={getIdPrefixError(decisions)}
        value={decisions.idPrefix ?? ""}
        onChange={(idPrefix) => onChange({ ...decisions, idPrefix: idPrefix || undefined })}
      />
      <Checkbox
        label="The sites share patient IDs"
        checked={decisions.sharedPatientIds ?? false}
        onChange={(sharedPatientIds) => onChange({ ...decisions, sharedPatientIds })}
      />
    </>
  );
}

function IdPrefixForm({ question, disabled, onAnswer }: QuestionCardProps) {
  const [decisions, setDecisions] = useState<ImportDecisions>({
    idPrefix: question.option === "idConflicts" ? question.choices?.[0] : undefined,
  });
  const isValid = decisions.idPrefix !== undefined && !getIdPrefixError(decisions);
  return (
    <div className="toolbar inline-labels id-prefix">
      <IdPrefixFields decisions={decisions} onChange={setDecisions} />
      <Button disabled={disabled || !isValid} onClick={() => onAnswer({ decisions })}>
        Prefix the IDs
      </Button>
    </div>
  );
}

/** Shows a question that an import needs answered, with a control for each answer. */
export function QuestionCard(props: QuestionCardProps) {
  const { question, disabled, onAnswer } = props;
  const { option, text, header, rows, totalRowCount } = question;
  const prompt = PROMPTS_BY_OPTION[option];
  const actions = prompt.listChoices(question).map(({ label, answer }) => (
    <Button key={label} disabled={disabled} onClick={() => onAnswer(answer)}>
      {label}
    </Button>
  ));
  const isTruncated = totalRowCount > rows.length;
  return (
    <Card title={prompt.title}>
      <Alert severity="warning">
        {text} {prompt.hint}
      </Alert>
      {option === "codeMeaning" && <CodeMeaningForm {...props} />}
      {option !== "codeMeaning" && rows.length > 0 && (
        <div className="question-rows">
          <DataTable
            hideCaption
            caption={prompt.title}
            header={header}
            labelColumnCount={header.length}
            rows={rows}
            note={isTruncated ? `Showing the first ${rows.length} of ${totalRowCount.toLocaleString("en-US")}.` : ""}
          />
        </div>
      )}
      {(option === "idConflicts" || option === "idPrefix") && <IdPrefixForm {...props} />}
      {/* In the card's header, they would appear under a second click on Import. */}
      {actions.length > 0 && <div className="toolbar">{actions}</div>}
    </Card>
  );
}
