import { FolderInput } from "lucide-react";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert, useHasActiveJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { EmptyState, Screen, StatTiles } from "../components/layout.tsx";
import { desktop } from "../engine/desktop.ts";
import { useImportDraft } from "./import-draft.ts";
import { ImportHistory } from "./import-history.tsx";
import { ImportPreviewPanel } from "./import-preview.tsx";
import { RejectedRecordsCard } from "./rejected-records.tsx";
import { SourceButtons } from "./source-buttons.tsx";

interface ImportScreenProps {
  /** The paths to preview, or undefined to show what has been imported. */
  paths: string[] | undefined;
  onPathsChange: (paths: string[] | undefined) => void;
}

export function ImportScreen({ paths: pickedPaths, onPathsChange }: ImportScreenProps) {
  const { savedDraft } = useImportDraft("import");
  const paths = pickedPaths ?? savedDraft?.paths;
  const { recordCounts, steps, isSampleStudy } = useStudyStatus();
  const hasActiveJob = useHasActiveJob("import");
  const hasData = steps.import.state === "done";
  // A browser does not expose the path of a dropped file.
  const emptyTitle = desktop.getPathForFile
    ? "Drop a folder or files anywhere on this window"
    : "Choose a folder or files";
  const sourceButtons = !isSampleStudy && (
    <SourceButtons purpose="import" isPrimary={!hasData} onPick={onPathsChange} />
  );
  const actions = hasData && !paths && (
    <>
      {sourceButtons}
      <GoToButton screen="cohort" />
    </>
  );
  return (
    <Screen
      title={SCREEN_TITLES.import}
      subtitle="Import discharge notes, with their admissions or labels."
      actions={actions}
    >
      {paths ? (
        <ImportPreviewPanel
          key={paths.join()}
          paths={paths}
          job={{ kind: "import" }}
          onClose={() => onPathsChange(undefined)}
        />
      ) : (
        <>
          <JobResultAlert screen="import" />
          {!hasData && !hasActiveJob && (
            <EmptyState icon={FolderInput} title={emptyTitle} actions={sourceButtons}>
              Use tables of notes and admissions, or a folder of documents, exactly as you received them. Triptych
              detects each file’s format and columns.
            </EmptyState>
          )}
          {hasData && (
            <StatTiles
              tiles={[
                ["Notes", recordCounts.noteCount],
                ["Inpatient stays", recordCounts.stayCount],
                ["Patients", recordCounts.patientCount],
                ["Rejected records", recordCounts.issueCount],
              ]}
            />
          )}
          <ImportHistory />
          {recordCounts.issueCount > 0 && <RejectedRecordsCard key={recordCounts.issueCount} />}
        </>
      )}
    </Screen>
  );
}
