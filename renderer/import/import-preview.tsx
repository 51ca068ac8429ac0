import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useEffectEvent } from "react";
import type { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import type { ImportDecisions, ImportDraft } from "../../main/ingest/import-draft.ts";
import type { TableMapping } from "../../main/ingest/import-options.ts";
import type { FileGroupPreview, ImportPreview } from "../../main/ingest/import-preview.ts";
import { applyAnswers } from "../../main/ingest/mapping/mapping-answers.ts";
import { formatCount } from "../../main/lib/format.ts";
import { isJobActive, useJobStatus, useStartJob } from "../app/jobs.tsx";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Checkbox, Select, type SelectOption } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { joinPath } from "../lib/paths.ts";
import { DocumentGroupCard, needsUserDecision, TableGroupCard } from "./file-group-card.tsx";
import { useImportDraft } from "./import-draft.ts";
import { getIdPrefixError, IdPrefixFields, type QuestionAnswer, QuestionCard } from "./question-card.tsx";

const ENCODING_OPTIONS: SelectOption[] = [
  ["", "Auto-detect"],
  ["utf-8", "UTF-8"],
  ["windows-1252", "Windows (Western)"],
  ["utf-16", "UTF-16"],
];

function isSameTable(left: TableMapping, right: TableMapping): boolean {
  return left.header.join() === right.header.join() && left.inferredKind === right.inferredKind;
}

function containsNotes({ mapping, mappingError }: FileGroupPreview): boolean {
  return ["notes", "facts"].includes(mapping.kind) && !mappingError;
}

function RejectedFilesCard({ preview: { rejectedFiles, rejectedFileCount } }: { preview: ImportPreview }) {
  return (
    <Card title={`${formatCount(rejectedFileCount, "file")} will be rejected`}>
      <DataTable
        hideCaption
        caption="Files that will be rejected"
        header={["File", "Reason"]}
        rows={rejectedFiles.map(({ file, reason }) => [file, reason])}
      />
    </Card>
  );
}

interface ImportPreviewPanelProps {
  paths: string[];
  /** The job that reads the files once the user has reviewed them. */
  job: { kind: "import" } | ({ kind: "score" } & Partial<ScoreOptions>);
  /** Called when the job succeeds or the user cancels. */
  onClose: () => void;
  /** Additional controls. */
  children?: ReactNode | ((groups: FileGroupPreview[]) => ReactNode);
}

/** Shows the detected format and mapping of each file, for the user to review and correct before anything is stored. */
export function ImportPreviewPanel({ paths, job, onClose, children }: ImportPreviewPanelProps) {
  const { api, queries } = useEngine();
  const { recordCounts } = useStudyStatus();
  const { pickFiles, pickDirectory } = usePathPicker();
  const isImport = job.kind === "import";
  const submitLabel = isImport ? "Import" : "Score";

  const savedMappingsQuery = useQuery(queries.ingest.listSavedMappings.queryOptions());
  const removedPatientCount = useQuery(queries.ingest.countRemovedPatients.queryOptions()).data ?? 0;
  const { savedDraft, saveDraft } = useImportDraft(job.kind);
  const isDraftSaved = savedDraft?.paths.join() === paths.join();
  const draft: ImportDraft = (isDraftSaved && savedDraft) || { paths };
  const updateDraft = (changes: Partial<ImportDraft>) => saveDraft({ ...draft, ...changes });
  const closePreview = () => {
    saveDraft(null);
    onClose();
  };
  const isDraftLoaded = savedDraft !== undefined;
  const openDraft = useEffectEvent(() => !isDraftSaved && saveDraft(draft));
  useEffect(() => {
    if (isDraftLoaded) openDraft();
  }, [isDraftLoaded]);

  const { encoding = "", headerRow, decisions = {} } = draft;
  const mappings = draft.mappings ?? savedMappingsQuery.data ?? [];
  // Different parsing options can change which rows are missing, so they reset that decision.
  const updateParsingOptions = (changes: Partial<ImportDraft>) =>
    updateDraft({ ...changes, decisions: { ...decisions, missingRowPolicy: undefined }, jobId: undefined });
  const updateMappings = (...edited: TableMapping[]) => {
    const otherMappings = mappings.filter((saved) => !edited.some((mapping) => isSameTable(saved, mapping)));
    updateParsingOptions({ mappings: [...edited, ...otherMappings] });
  };

  const parsingOptions = { paths, mappings, headerRow, encoding: encoding || undefined };
  const previewQuery = useQuery({
    ...queries.ingest.previewImport.queryOptions({ input: parsingOptions }),
    enabled: !savedMappingsQuery.isPending && isDraftLoaded,
    placeholderData: keepPreviousData,
    staleTime: "static",
    gcTime: 0,
  });
  const groups = previewQuery.data?.groups ?? [];

  const loadMappingsMutation = useMutation({
    mutationFn: (path: string) => api.ingest.loadMappings(path),
    onSuccess: (loadedMappings) => updateParsingOptions({ mappings: loadedMappings }),
  });
  const saveMappingsMutation = useMutation({
    mutationFn: (directory: string) =>
      api.ingest.saveMappings({
        path: joinPath(directory, "mapping.json"),
        mappings: groups.filter(({ isDocumentGroup }) => !isDocumentGroup).map(({ mapping }) => mapping),
      }),
  });

  const startJob = useStartJob();
  const jobStatus = useJobStatus(draft.jobId);
  const jobState = jobStatus?.state;
  const submitJob = (newDecisions?: ImportDecisions) => {
    const allDecisions = { ...decisions, ...newDecisions };
    startJob.mutate(
      { ...job, ...parsingOptions, ...allDecisions },
      { onSuccess: (jobId) => updateDraft({ decisions: allDecisions, jobId }) },
    );
  };
  const closeFinishedPreview = useEffectEvent(closePreview);
  useEffect(() => {
    if (jobState === "done") closeFinishedPreview();
  }, [jobState]);

  const answerQuestion = (answer: QuestionAnswer) => {
    if ("decisions" in answer) return submitJob(answer.decisions);
    const tableGroups = groups.filter(({ isDocumentGroup }) => !isDocumentGroup);
    updateMappings(
      ...tableGroups.flatMap(({ file, mapping }) => {
        const answered = applyAnswers(mapping, answer.answers, file.slice(file.lastIndexOf("/") + 1));
        return answered === mapping ? [] : [answered];
      }),
    );
  };

  // After a failed job, this is the question that stopped it, or null if it failed for another reason.
  const questionQuery = useQuery(queries.ingest.getPendingQuestion.queryOptions());
  const pendingQuestion = jobStatus?.errorCode === "needs_decision" ? questionQuery.data : null;
  const question = jobState === "failed" && !questionQuery.isFetching ? pendingQuestion : undefined;
  const openQuestions = question ? [question] : groups.flatMap(({ questions }) => questions);
  const isWaiting = previewQuery.isFetching || startJob.isPending || isJobActive(jobStatus);

  const needsDecision = groups.some(needsUserDecision);
  const lacksNotes = isImport && previewQuery.isSuccess && !groups.some(containsNotes) && recordCounts.noteCount === 0;
  const canSubmit =
    previewQuery.isSuccess &&
    !isWaiting &&
    groups.some(({ mappingError }) => !mappingError) &&
    !needsDecision &&
    !getIdPrefixError(decisions);

  const renderGroup = (group: FileGroupPreview) => {
    const key = group.file + group.format + group.mapping.header.join();
    // An edit shows immediately, while the files are being re-read with it.
    const mapping = mappings.find((edited) => isSameTable(edited, group.mapping)) ?? group.mapping;
    if (group.isDocumentGroup) return <DocumentGroupCard key={key} group={{ ...group, mapping }} />;
    return (
      <TableGroupCard
        key={key}
        group={{ ...group, mapping }}
        onMappingChange={updateMappings}
        onHeaderRowChange={(rowNumber) =>
          updateParsingOptions({ headerRow: { ...headerRow, [group.file]: rowNumber } })
        }
      />
    );
  };
  const actions = (
    <>
      <Button onClick={closePreview}>Cancel</Button>
      <Button variant="primary" disabled={!canSubmit || Boolean(question)} onClick={() => submitJob()}>
        {submitLabel}
      </Button>
    </>
  );
  return (
    <>
      {openQuestions.map((openQuestion) => (
        <QuestionCard key={openQuestion.text} question={openQuestion} disabled={isWaiting} onAnswer={answerQuestion} />
      ))}
      {isImport && question === null && <Alert severity="error">{jobStatus?.windowMessages.join(" ")}</Alert>}
      <Card title="Review the files and columns" actions={actions}>
        <p className="muted">
          {needsDecision
            ? `Resolve the warnings ${openQuestions.length > 0 ? "on this page" : "below"} to continue.`
            : `Nothing is stored until you click ${submitLabel}.`}
        </p>
        {lacksNotes && (
          <Alert severity="warning">
            No notes were detected. If a table contains notes, set its type to “Notes” and map its text column.
          </Alert>
        )}
        {typeof children === "function" ? children(groups) : children}
        {isImport && removedPatientCount > 0 && (
          <Checkbox
            label={`Re-import removed patients, if these files have any (${removedPatientCount} removed)`}
            checked={decisions.includeRemoved ?? false}
            onChange={(includeRemoved) => updateDraft({ decisions: { ...decisions, includeRemoved } })}
          />
        )}
        <ErrorAlert error={startJob.error ?? loadMappingsMutation.error ?? saveMappingsMutation.error} />
        {saveMappingsMutation.data && (
          <Alert severity="success">Saved as {saveMappingsMutation.data}. The command line also accepts it.</Alert>
        )}
        <Collapsible title="Saved mappings and encoding">
          <div className="toolbar">
            <Select
              label="Text encoding"
              value={encoding}
              options={ENCODING_OPTIONS}
              onChange={(newEncoding) => updateParsingOptions({ encoding: newEncoding })}
            />
            {!isImport && (
              <Select
                label="Leading zeros (00123 and 123)"
                value={decisions.leadingZeros ?? ""}
                options={[
                  ["", "Ask"],
                  ["same", "Treat as the same ID"],
                  ["different", "Treat as different IDs"],
                ]}
                onChange={(leadingZeros) =>
                  updateDraft({ decisions: { ...decisions, leadingZeros: leadingZeros || undefined } })
                }
              />
            )}
            <Button onClick={() => pickFiles("Choose a saved mapping", ([path]) => loadMappingsMutation.mutate(path))}>
              Load mapping…
            </Button>
            <Button onClick={() => pickDirectory("Choose a folder for the mapping", saveMappingsMutation.mutate)}>
              Save mapping…
            </Button>
          </div>
        </Collapsible>
        <Collapsible title={decisions.idPrefix ? `ID prefix: ${decisions.idPrefix}` : "Files from another site"}>
          <p className="muted">
            If that site numbers its records separately, give its IDs the same prefix in each import.
          </p>
          <div className="toolbar inline-labels id-prefix">
            <IdPrefixFields
              decisions={decisions}
              onChange={(newDecisions) => updateDraft({ decisions: newDecisions, jobId: undefined })}
            />
          </div>
        </Collapsible>
      </Card>
      <QueryBoundary query={previewQuery} loadingLabel="Reading the files">
        {(preview) => (
          <>
            {preview.groups.map(renderGroup)}
            {preview.rejectedFileCount > 0 && <RejectedFilesCard preview={preview} />}
          </>
        )}
      </QueryBoundary>
    </>
  );
}
