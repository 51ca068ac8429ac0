import { useQuery } from "@tanstack/react-query";
import { Inbox, Snowflake } from "lucide-react";
import { useState } from "react";
import { JobResultAlert } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { Button, type SelectOption, Tabs } from "../components/controls.tsx";
import { DropTarget } from "../components/drop-target.tsx";
import { EmptyState, Screen } from "../components/layout.tsx";
import { type NonEmptyPaths, usePathPicker } from "../components/path-picker.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { EarlierExportDialog } from "./earlier-export-dialog.tsx";
import { type DeployTabProps, FrozenModelsTab } from "./frozen-models.tsx";
import { FreezeModelDialog, ReceiveModelDialog } from "./model-dialogs.tsx";
import { RefreezeAlert } from "./refreeze-alert.tsx";
import { MonitoringTab, ValidationTab } from "./validation-monitoring.tsx";

const TAB_COMPONENTS = { models: FrozenModelsTab, validate: ValidationTab, monitor: MonitoringTab };
type DeployTabId = keyof typeof TAB_COMPONENTS;

const TAB_OPTIONS: SelectOption<DeployTabId>[] = [
  ["models", "Models"],
  ["validate", "Validate"],
  ["monitor", "Monitor"],
];

export function DeployScreen() {
  const { hasResults } = useStudyStatus();
  const { queries, jobs } = useEngine();
  const modelsQuery = useQuery(queries.deployment.listModels.queryOptions());
  const { pickFiles } = usePathPicker();
  const [activeTab, setActiveTab] = useState<DeployTabId>("models");
  const [isFreezeDialogOpen, setIsFreezeDialogOpen] = useState(false);
  const [modelFilePath, setModelFilePath] = useState<string>();
  // A later removal may have deleted the model that the result is about.
  const isResultOutdated =
    jobs.findLast(({ screen, job }) => screen === "deploy" || job.kind === "remove")?.job.kind === "remove";
  const openReceiveDialog = ([path]: NonEmptyPaths) => setModelFilePath(path);

  const renderTabs = (models: DeployTabProps["models"]) => {
    const newestModel = models.at(-1);
    if (!newestModel) {
      return (
        <EmptyState icon={Snowflake} title="No frozen models">
          A frozen model is a fixed version that keeps scoring while you import and train.{" "}
          {hasResults ? "Freeze this study’s model" : "Train a model and freeze it"}, or receive one from another site.
        </EmptyState>
      );
    }
    const TabComponent = TAB_COMPONENTS[activeTab];
    return (
      <>
        <Tabs label="Deployment task" options={TAB_OPTIONS} value={activeTab} onChange={setActiveTab} />
        <TabComponent models={models} newestModel={newestModel} />
      </>
    );
  };
  const actions = (
    <>
      <Button icon={Inbox} onClick={() => pickFiles("Choose a .triptych-model file", openReceiveDialog)}>
        Receive a model
      </Button>
      <Button
        variant={activeTab === "models" ? "primary" : "secondary"}
        icon={Snowflake}
        disabled={!hasResults}
        onClick={() => setIsFreezeDialogOpen(true)}
      >
        Freeze a model
      </Button>
    </>
  );
  return (
    <Screen
      title={SCREEN_TITLES.deploy}
      subtitle="Freeze a model, share it with other sites, and validate and monitor its performance."
      actions={actions}
    >
      {/* These two dialogs show their own job's errors. */}
      {!isFreezeDialogOpen && !modelFilePath && <JobResultAlert screen="deploy" errorsOnly={isResultOutdated} />}
      <RefreezeAlert />
      <QueryBoundary query={modelsQuery}>{renderTabs}</QueryBoundary>
      {isFreezeDialogOpen && <FreezeModelDialog onClose={() => setIsFreezeDialogOpen(false)} />}
      {modelFilePath && <ReceiveModelDialog path={modelFilePath} onClose={() => setModelFilePath(undefined)} />}
      <EarlierExportDialog screen="deploy" />
      <DropTarget label="Drop a model file to receive it" onDrop={openReceiveDialog} />
    </Screen>
  );
}
