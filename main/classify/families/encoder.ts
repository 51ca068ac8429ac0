// The encoder modules load ONNX Runtime, so they are imported on demand.
import { formatCount } from "../../lib/format.ts";
import { inspectEncoder } from "../../models/encoder-directory.ts";
import type { Dataset } from "../dataset.ts";
import { buildGrid, type GridEntry } from "../encoder/grid.ts";
import type { FitTask, ModelFamily } from "../family.ts";
import { getRelativeInputSize } from "../inputs.ts";
import { EncoderOptions } from "../options.ts";
import { encoderStateSerializer } from "../state-serializers.ts";

export const encoderFamily: ModelFamily = {
  version: 1,

  describe({ options, pretrained }) {
    const { learningRate, warmup, classWeights, epochs, patience, batchSize, maxLength, truncation } =
      EncoderOptions.parse(options);
    const warmupText = warmup > 0 ? `${Number((100 * warmup).toPrecision(10))}% warm-up and ` : "";
    const classWeightText = classWeights ? " and balanced class weights" : "";
    const truncationText = truncation === "middle" ? " (the start and the end of a longer text)" : "";
    return (
      `All weights fine-tuned with AdamW at ${learningRate}, with ${warmupText}linear decay${classWeightText}, ` +
      `for up to ${formatCount(epochs, "epoch")} (patience ${patience}) in batches of ${batchSize}, on at most ${maxLength} tokens${truncationText}; ` +
      `the epoch is chosen by dev AUROC. Checksum ${pretrained!.checksum}.`
    );
  },

  async plan({ study, datasets, aspects, options, classifier, crashCount, createSpec, registerCheckpoint }) {
    const directory = await inspectEncoder(classifier);
    const [{ loadPretrainedEncoder }, { trainEncoder }] = await Promise.all([
      import("../encoder/encoder.ts"),
      import("../encoder/training-run.ts"),
    ]);
    const encoder = await loadPretrainedEncoder(directory, options, crashCount);
    const { name } = directory;
    const createTask = (
      dataset: Dataset,
      seed: number,
      { specInput, textInputs, scoredInputs }: GridEntry,
    ): FitTask => {
      const createInputSpec = (input: string) =>
        createSpec({
          name,
          input,
          site: dataset.site,
          seed,
          options: encoder.options,
          pretrained: { name, checksum: encoder.checksum },
          trainingData: { textInputs: [specInput] },
        });
      const [firstInput, ...otherInputs] = scoredInputs;
      const firstSpec = createInputSpec(firstInput);
      return {
        specs: [firstSpec, ...otherInputs.map(createInputSpec)],
        device: encoder.device.name,
        cost: dataset.examples.length * (specInput === "merged" ? aspects.length : getRelativeInputSize(specInput)),
        run(advance, curves) {
          const checkpointFile = registerCheckpoint(firstSpec, dataset);
          const runConfig = { dataset, textInputs, scoredInputs, seed, credentials: study, checkpointFile };
          return trainEncoder(encoder, runConfig, advance, curves);
        },
        release: () => encoder.backendCache.releaseBackend(),
      };
    };
    const grid = buildGrid(aspects, options, encoder.options);
    const seeds = [...Array(options.seeds).keys()];
    // Seeds are the outer loop, so that an interrupted grid has results for every input.
    return datasets.flatMap((dataset) =>
      seeds.flatMap((seed) => grid.map((entry) => createTask(dataset, seed, entry))),
    );
  },

  async load({ spec, state }, _baseScorers, resources) {
    const { createEncoderScorer } = await import("../encoder/scorer.ts");
    return resources.use(
      await createEncoderScorer(encoderStateSerializer.deserialize(state.values), state.arrays, spec.input),
    );
  },
};
