import { useQuery } from "@tanstack/react-query";
import { Activity, Download, FlaskConical } from "lucide-react";
import { type ReactNode, useState } from "react";
import { MonitorOptions } from "../../main/deployment/evaluation-options.ts";
import type { JobRequest } from "../../main/jobs/registry.ts";
import { formatLocalDate } from "../../main/lib/calendar.ts";
import type { ReportDocument } from "../../main/report/document.ts";
import { useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Checkbox, NumberField, Select, toSelectOptions } from "../components/controls.tsx";
import { Card, EmptyState } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import { useEngine } from "../engine/engine.tsx";
import { joinPath } from "../lib/paths.ts";
import type { DeployTabProps } from "./frozen-models.tsx";
import { SaveRecalibratedDialog } from "./model-dialogs.tsx";

interface ReportJobPanelProps {
  job: JobRequest & { kind: "validate" | "monitor" };
  runLabel: string;
  lastResult: { report: ReportDocument; stale: boolean } | null | undefined;
  disabled?: boolean;
  /** Shown while there is no `lastResult`. */
  emptyState: ReactNode;
  /** Shown next to the Export button. */
  reportActions?: ReactNode;
  /** The fields for the job's options. */
  children: ReactNode;
}

/** Runs `job` and shows its report. Exporting runs the job again with an output directory, to write the shareable files. */
function ReportJobPanel({
  job,
  runLabel,
  lastResult,
  disabled,
  emptyState,
  reportActions,
  children,
}: ReportJobPanelProps) {
  const startJob = useStartJob();
  const { pickDirectory } = usePathPicker();
  const canRun = !useHasActiveJob("deploy") && !disabled;

  const renderReport = (report: ReportDocument) => {
    // Monitoring is repeated, so each of its reports gets a directory of its own.
    const directoryName = job.kind === "monitor" ? `${report.title}, ${formatLocalDate()}` : report.title;
    const exportReport = (directory: string) => startJob.mutate({ ...job, out: joinPath(directory, directoryName) });
    const actions = (
      <>
        {reportActions}
        <Button
          icon={Download}
          disabled={!canRun}
          onClick={() => pickDirectory("Choose where to create the report’s folder", exportReport)}
        >
          Export report
        </Button>
      </>
    );
    // The first card also serves as the report's header.
    return report.sections.map(({ title, blocks }, index) => (
      <Card key={title} title={index === 0 ? report.title : title} actions={index === 0 && actions}>
        <ReportBlocks blocks={blocks} />
      </Card>
    ));
  };
  return (
    <>
      <div className="filter-bar">
        {children}
        <Button variant="primary" disabled={!canRun} onClick={() => startJob.mutate(job)}>
          {runLabel}
        </Button>
      </div>
      <ErrorAlert error={startJob.error} />
      {lastResult?.stale && (
        <Alert severity="warning">These results are stale: the study has changed. Click {runLabel} again.</Alert>
      )}
      {lastResult ? renderReport(lastResult.report) : emptyState}
    </>
  );
}

export function ValidationTab({ models, newestModel }: DeployTabProps) {
  const lastValidation = useQuery(useEngine().queries.deployment.getLastValidation.queryOptions()).data;
  const [selectedName, setSelectedName] = useState<string>();
  const [isSaveDialogOpen, setIsSaveDialogOpen] = useState(false);
  const modelNames = models.map(({ name }) => name);
  const modelName = modelNames.find((name) => name === (selectedName ?? lastValidation?.name)) ?? newestModel.name;
  const validation = lastValidation?.name === modelName ? lastValidation : undefined;
  return (
    <>
      <ReportJobPanel
        job={{ kind: "validate", name: modelName }}
        runLabel="Run validation"
        lastResult={validation}
        reportActions={
          validation?.canRecalibrate && (
            <Button onClick={() => setIsSaveDialogOpen(true)}>Save recalibrated model</Button>
          )
        }
        emptyState={
          <EmptyState icon={FlaskConical} title="Validate a model on your own stays">
            No training takes place. A model that was trained on this study is validated only on later stays.
          </EmptyState>
        }
      >
        <Select label="Model" value={modelName} options={toSelectOptions(modelNames)} onChange={setSelectedName} />
      </ReportJobPanel>
      {isSaveDialogOpen && <SaveRecalibratedDialog modelName={modelName} onClose={() => setIsSaveDialogOpen(false)} />}
    </>
  );
}

export function MonitoringTab({ models }: DeployTabProps) {
  const lastMonitoring = useQuery(useEngine().queries.deployment.getLastMonitoring.queryOptions()).data;
  const [editedOptions, setEditedOptions] = useState<Partial<MonitorOptions>>();
  const updateOptions = (changes: Partial<MonitorOptions>) => setEditedOptions({ ...editedOptions, ...changes });
  // Skipping a gap cannot be undone, so it is never carried over from the last run.
  const options = { ...MonitorOptions.parse({}), ...lastMonitoring?.options, skipGaps: false, ...editedOptions };
  const modelNames = models.map(({ name }) => name);
  // Undefined selects the active model.
  const modelName = modelNames.find((name) => name === options.frozen);
  return (
    <ReportJobPanel
      job={{ kind: "monitor", ...options, frozen: modelName }}
      runLabel="Run monitoring"
      lastResult={modelName === undefined || lastMonitoring?.name === modelName ? lastMonitoring : undefined}
      disabled={!MonitorOptions.safeParse(options).success}
      reportActions={
        <Checkbox
          label="Skip gaps when exporting"
          checked={options.skipGaps}
          onChange={(skipGaps) => updateOptions({ skipGaps })}
        />
      }
      emptyState={
        <EmptyState icon={Activity} title="Compare predictions with outcomes">
          A scored stay gets its outcome once later drops or imports cover its readmission window.
        </EmptyState>
      }
    >
      <Select
        label="Model"
        value={modelName ?? ""}
        options={[["", "The active model"], ...toSelectOptions(modelNames)]}
        onChange={(name) => updateOptions({ frozen: name })}
      />
      <Select
        label="Group by"
        value={options.by}
        options={[
          ["quarter", "Quarter"],
          ["month", "Month"],
        ]}
        onChange={(by) => updateOptions({ by })}
      />
      <NumberField
        label="Follow-ups per week"
        schema={MonitorOptions.shape.top}
        value={options.top}
        onChange={(top) => updateOptions({ top })}
      />
    </ReportJobPanel>
  );
}
