import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { FileGroupPreview } from "../../main/ingest/import-preview.ts";
import { listMappedColumns, normalizeColumnName } from "../../main/ingest/mapping/columns.ts";
import { JobResultAlert, useJobStatus } from "../app/jobs.tsx";
import { Checkbox, Select, type SelectOption, toSelectOptions } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";
import { useImportDraft } from "../import/import-draft.ts";
import { ImportPreviewPanel } from "../import/import-preview.tsx";
import { formatDropDates } from "./drop-history.tsx";
import { toAnswerOptions, type ValueChoices, ValueQuestions } from "./value-questions.tsx";
import "./drops.css";

/** The list shows these already, or must not hold them. */
const UNOFFERED_FIELDS = ["text", "file", "note_id", "patient_id", "encounter_id", "site", "discharged"];

/** Returns the distinct columns of the tables that can be copied to the list. */
function listOfferedColumns(groups: FileGroupPreview[]): string[] {
  const columns = groups
    .filter(({ isDocumentGroup }) => !isDocumentGroup)
    .flatMap(({ mapping }) => {
      const unofferedColumns = listMappedColumns(mapping).flatMap(([field, column]) =>
        UNOFFERED_FIELDS.includes(field) ? column : [],
      );
      return mapping.header.filter((column) => column.trim() && !unofferedColumns.includes(column));
    });
  return [...new Map(columns.map((column) => [normalizeColumnName(column), column])).values()];
}

interface PassThroughPickerProps {
  offeredColumns: string[];
  selectedColumns: string[];
  onChange: (columns: string[]) => void;
}

function PassThroughPicker({ offeredColumns, selectedColumns, onChange }: PassThroughPickerProps) {
  const findOffered = (name: string) =>
    offeredColumns.find((column) => normalizeColumnName(column) === normalizeColumnName(name));
  const checkedColumns = selectedColumns.flatMap((name) => findOffered(name) ?? []);
  if (offeredColumns.length === 0) return null;
  return (
    <fieldset className="pass-through-picker">
      <legend>Columns to copy to the list, such as a name or a phone number</legend>
      <div>
        {offeredColumns.map((column) => (
          <Checkbox
            key={column}
            label={column}
            checked={checkedColumns.includes(column)}
            onChange={(isChecked) =>
              onChange(isChecked ? [...checkedColumns, column] : checkedColumns.filter((name) => name !== column))
            }
          />
        ))}
      </div>
      <small className="muted">They appear only on the list and its exports. Later drops use the same columns.</small>
    </fieldset>
  );
}

interface DropPreviewProps {
  paths: string[];
  modelSites: string[];
  /** Whether a frozen model scores the drop. */
  isFrozen: boolean;
  onClose: () => void;
}

/** The preview of a drop's files, with the options and the questions that only scoring has. */
export function DropPreview({ paths, modelSites, isFrozen, onClose }: DropPreviewProps) {
  const { queries } = useEngine();
  const drops = useQuery(queries.drops.list.queryOptions()).data ?? [];
  const rememberedColumns = useQuery(queries.drops.getPassThroughColumns.queryOptions()).data ?? [];
  const storedQuestions = useQuery(queries.drops.listValueQuestions.queryOptions()).data ?? [];
  const [site, setSite] = useState("");
  const [correctedNumber, setCorrectedNumber] = useState("");
  const [passThrough, setPassThrough] = useState<string[]>();
  const [choices, setChoices] = useState<ValueChoices>(new Map());

  const jobStatus = useJobStatus(useImportDraft("score").savedDraft?.jobId);
  const importQuestion = useQuery(queries.ingest.getPendingQuestion.queryOptions()).data;
  const needsDecision = jobStatus?.errorCode === "needs_decision";
  const questions = needsDecision ? storedQuestions : [];
  const isQuestionShown = questions.length > 0 || (needsDecision && Boolean(importQuestion));

  const job = {
    kind: "score" as const,
    site: site || undefined,
    corrects: correctedNumber ? Number(correctedNumber) : undefined,
    passThrough,
    ...toAnswerOptions(choices),
  };
  const correctionOptions = drops.map(({ number, periods }): SelectOption => [
    String(number),
    `Replace the drop of list ${number}${periods.length > 0 ? ` (${formatDropDates(periods)})` : ""}`,
  ]);
  return (
    <>
      {jobStatus?.state === "failed" && !isQuestionShown && <JobResultAlert screen="score" errorsOnly />}
      <ImportPreviewPanel paths={paths} job={job} onClose={onClose}>
        {(groups) => (
          <>
            {questions.length > 0 && <ValueQuestions questions={questions} choices={choices} onChange={setChoices} />}
            <div className="toolbar">
              {drops.length > 0 && (
                <Select
                  label="These files"
                  value={correctedNumber}
                  options={[["", "Are a new drop"], ...correctionOptions]}
                  onChange={setCorrectedNumber}
                />
              )}
              {modelSites.length > 1 && (
                <Select
                  label="Model for notes with a missing or unknown site"
                  value={site}
                  options={[
                    ["", isFrozen ? "The largest site" : "None: every note has a known site"],
                    ...toSelectOptions(modelSites),
                  ]}
                  onChange={setSite}
                />
              )}
            </div>
            <PassThroughPicker
              offeredColumns={listOfferedColumns(groups)}
              selectedColumns={passThrough ?? rememberedColumns}
              onChange={setPassThrough}
            />
          </>
        )}
      </ImportPreviewPanel>
    </>
  );
}
