import { ChartNoAxesCombined, Download } from "lucide-react";
import { GoToButton } from "../app/go-to-button.tsx";
import { isJobActive, JobResultAlert, useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { EmptyState, Screen } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { EarlierExportDialog } from "../deploy/earlier-export-dialog.tsx";
import { desktop } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";
import { joinPath } from "../lib/paths.ts";
import { ExportsCard } from "./exports-card.tsx";
import { ReportView } from "./report-view.tsx";

function NoResults({ isPending, isStale }: { isPending: boolean; isStale: boolean }) {
  if (isPending) {
    return (
      <EmptyState icon={ChartNoAxesCombined} title="Results will appear here">
        The earlier steps are still running. You can use other screens in the meantime.
      </EmptyState>
    );
  }
  return (
    <EmptyState
      icon={ChartNoAxesCombined}
      title={isStale ? "The results are stale" : "No results yet"}
      actions={<GoToButton screen="train" variant="secondary" />}
    >
      Train models on the current cohort and summaries to see results here.
    </EmptyState>
  );
}

function ReportLocationAlert({ path }: { path: string }) {
  const { showInFileManager } = desktop;
  return (
    <Alert
      severity="success"
      action={showInFileManager && <Button onClick={() => showInFileManager(path)}>Show in folder</Button>}
    >
      Report exported to {path}. It contains no note text or identifiers.
    </Alert>
  );
}

/** Excludes the evaluation that the screen starts by itself, which must not disable a button under the pointer. */
function useIsExporting(): boolean {
  return useEngine().jobs.some(
    (status) => isJobActive(status) && status.job.kind === "report" && status.job.out !== undefined,
  );
}

export function EvaluateScreen() {
  const { steps, reportDirectory, hasResults } = useStudyStatus();
  const hasActiveJob = useHasActiveJob("evaluate");
  const isExporting = useIsExporting();
  const startJob = useStartJob();
  const { pickDirectory } = usePathPicker();
  const exportReport = (directory: string) => startJob.mutate({ kind: "report", out: directory });
  const canExport = hasResults && !isExporting;
  const actions = (
    <>
      <Button disabled={!canExport} onClick={() => pickDirectory("Choose a folder for the report", exportReport)}>
        Export to…
      </Button>
      <Button variant="primary" icon={Download} disabled={!canExport} onClick={() => exportReport(reportDirectory)}>
        Export report
      </Button>
    </>
  );
  return (
    <Screen title={SCREEN_TITLES.evaluate} subtitle="Model performance on the held-out test split." actions={actions}>
      <JobResultAlert screen="evaluate" startError={startJob.error} errorsOnly />
      {steps.evaluate.state === "done" && !isExporting && (
        <ReportLocationAlert path={joinPath(reportDirectory, "report.html")} />
      )}
      {hasResults ? <ReportView /> : <NoResults isPending={hasActiveJob} isStale={steps.evaluate.state === "stale"} />}
      {/* The key discards a message about the earlier state of the study. */}
      <ExportsCard key={String(hasResults)} hasResults={hasResults} />
      <EarlierExportDialog screen="evaluate" />
    </Screen>
  );
}
