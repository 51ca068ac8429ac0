import { useQuery, useQueryClient } from "@tanstack/react-query";
import { useId } from "react";
import { sum } from "simple-statistics";
import { estimateTrainingSeconds, type TrainingThroughput } from "../../main/classify/encoder/time-estimate.ts";
import { isWholeNoteEncoder } from "../../main/classify/options.ts";
import { formatCount, formatDuration, formatList } from "../../main/lib/format.ts";
import { type PipelineFormSettings, useSettings } from "../app/settings.tsx";
import { ErrorAlert } from "../components/alert.tsx";
import { RadioButton } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";

type PresetValues = Pick<PipelineFormSettings, "seeds" | "epochs" | "votesOnly">;

const PRESETS: { label: string; values: PresetValues }[] = [
  { label: "Quick", values: { seeds: 1, epochs: 2, votesOnly: true } },
  { label: "As in the paper", values: { seeds: 5, epochs: 3, votesOnly: false } },
];

/** Queries the speed of each of `encoderPaths`. Each encoder is measured once. */
function useEncoderThroughput(encoderPaths: string[], device: PipelineFormSettings["device"]) {
  const { queries, isBusy } = useEngine();
  const queryClient = useQueryClient();
  return useQuery({
    queryKey: ["encoder throughput", encoderPaths, device],
    async queryFn() {
      const throughputs: TrainingThroughput[] = [];
      for (const path of encoderPaths) {
        const queryOptions = queries.training.measureThroughput.queryOptions({ input: { path, device } });
        throughputs.push(await queryClient.fetchQuery({ ...queryOptions, staleTime: "static" }));
      }
      return throughputs;
    },
    // A running job would distort the measurement, as would measuring two encoders at once.
    enabled: !isBusy && encoderPaths.length > 0,
    staleTime: "static",
  });
}

function describePreset({ seeds, epochs, votesOnly }: PresetValues, hasWholeNoteEncoder: boolean): string {
  const fullGrid = hasWholeNoteEncoder
    ? "Each aspect, the voting model and, for ModernBERT, the merged summaries and the full note"
    : "Each aspect and the voting model";
  const inputs = votesOnly ? "Voting model only" : fullGrid;
  return `${inputs}, with ${formatCount(seeds, "seed")} and ${formatCount(epochs, "epoch")}.`;
}

/** The fine-tuning presets with their estimated times. Renders nothing unless an encoder is selected. */
export function FineTuningPresets() {
  const radioGroupName = useId();
  const { settings, updateSettings, encoders } = useSettings();
  const encoderPaths = settings.classifiers.filter((classifier) => encoders.some(({ path }) => path === classifier));
  const throughputQuery = useEncoderThroughput(encoderPaths, settings.device);
  const corpus = useQuery(useEngine().queries.training.estimateCorpus.queryOptions()).data;
  if (encoderPaths.length === 0) return null;

  const throughputs = throughputQuery.data ?? [];
  const deviceNames = new Set(throughputs.map(({ device }) => device));
  const hasWholeNoteEncoder = throughputs.some(({ limit }) => isWholeNoteEncoder({ options: limit }));
  const formatTimeEstimate = (values: PresetValues) => {
    const seconds = corpus
      ? sum(throughputs.map((throughput) => estimateTrainingSeconds(throughput, corpus, values)))
      : 0;
    if (seconds > 0) return `About ${formatDuration(seconds)}.`;
    return throughputQuery.isFetching ? "Estimating the time…" : "";
  };
  const { seeds, epochs, votesOnly } = settings;
  const isSelected = (values: PresetValues) =>
    values.seeds === seeds && values.epochs === epochs && values.votesOnly === votesOnly;
  const options = PRESETS.some(({ values }) => isSelected(values))
    ? PRESETS
    : [...PRESETS, { label: "Custom", values: { seeds, epochs, votesOnly } }];
  return (
    <fieldset className="option-grid">
      <legend>Fine-tuning preset{deviceNames.size > 0 && `, on ${formatList(deviceNames)}`}</legend>
      {options.map(({ label, values }) => (
        <RadioButton
          key={label}
          name={radioGroupName}
          label={label}
          checked={isSelected(values)}
          onChange={() => updateSettings(values)}
        >
          {describePreset(values, hasWholeNoteEncoder)} {formatTimeEstimate(values)}
        </RadioButton>
      ))}
      <ErrorAlert error={throughputQuery.error} />
    </fieldset>
  );
}
