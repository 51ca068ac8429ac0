import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { getOutcomeDefinition } from "../../main/cohort/outcome.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Modal } from "../components/modal.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { useEngine } from "../engine/engine.tsx";
import { SummarizerSelector } from "../summarize/summarizer-selector.tsx";
import { ClassifierSelector } from "../train/classifier-selector.tsx";
import { FineTuningPresets } from "../train/presets.tsx";
import { useRunPipeline } from "./jobs.tsx";
import { usePipelineConfig } from "./pipeline-config.ts";
import { usePreflight } from "./preflight.tsx";
import { navigateTo } from "./route.ts";
import { useSettings } from "./settings.tsx";
import { useStudyStatus } from "./study-status.ts";

export function RunEverythingDialog({ onClose }: { onClose: () => void }) {
  const { api, queries } = useEngine();
  const { reportDirectory, summarizer } = useStudyStatus();
  const { settings, updateSettings } = useSettings();
  const { pickFiles, pickDirectory } = usePathPicker();
  const [chosenDirectory, setChosenDirectory] = useState<string>();
  const currentConfig = usePipelineConfig();
  const savedRules = useQuery(queries.cohort.getOverview.queryOptions()).data?.rules;
  const runMutation = useRunPipeline();
  const protocolMutation = useMutation({
    async mutationFn(path: string) {
      // Throws if this machine cannot run the protocol.
      await api.protocol.plan({ path });
      return { path };
    },
  });
  const protocol = protocolMutation.data;
  const rules = settings.rules ?? savedRules;
  // The window never sends notes to a server, and must not overwrite summaries that a server generated.
  const hasServerSummaries = summarizer?.isLocal === false;

  const outputDirectory = chosenDirectory ?? reportDirectory;
  const stepConfig = protocol
    ? { protocol, cohort: currentConfig.cohort }
    : { ...currentConfig, summarize: hasServerSummaries ? undefined : currentConfig.summarize };
  const config = { ...stepConfig, report: { out: outputDirectory } };
  const hasClassifiers = settings.classifiers.length > 0 || protocol !== undefined;
  const preflight = usePreflight(config, { enabled: hasClassifiers });

  const startPipeline = () =>
    runMutation.mutate(config, {
      onSuccess() {
        // Discards the user's edits, so that the screens show the protocol's rules and prompts.
        if (protocol) updateSettings({ rules: undefined, prompts: undefined });
        onClose();
        navigateTo("evaluate");
      },
    });
  return (
    <Modal
      title="Run everything"
      confirmLabel={preflight.hasWarnings ? "Start anyway" : "Start"}
      alerts={
        <>
          <ErrorAlert error={protocolMutation.error} />
          {preflight.alerts}
        </>
      }
      mutation={runMutation}
      confirmDisabled={!rules || !hasClassifiers || !preflight.canStart || protocolMutation.isPending}
      onConfirm={startPipeline}
      onClose={onClose}
    >
      <p>
        Builds the cohort, summarizes the notes, trains the models and exports the report. Completed work is skipped,
        and the run needs no supervision.
      </p>
      {protocol ? (
        <Alert severity="success">
          Protocol loaded, and its models are in the library. Its cohort rules, prompts and training settings will be
          used. Other models that you have trained will be archived. Your data end date is not changed.
        </Alert>
      ) : (
        <>
          {rules && (
            <p className="muted">
              The outcome is {getOutcomeDefinition(rules).description}, as defined on the Cohort screen.
            </p>
          )}
          {!hasServerSummaries && <SummarizerSelector />}
          <ClassifierSelector />
          <FineTuningPresets />
        </>
      )}
      <div className="caption-row">
        <small>Report folder: {outputDirectory}</small>
        <Button variant="ghost" onClick={() => pickDirectory("Choose the report’s folder", setChosenDirectory)}>
          Change folder…
        </Button>
        <Button
          variant="ghost"
          onClick={() => pickFiles("Choose another site’s protocol.json", ([path]) => protocolMutation.mutate(path))}
        >
          Load protocol…
        </Button>
      </div>
    </Modal>
  );
}
