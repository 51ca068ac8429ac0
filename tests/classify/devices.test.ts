import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test, type TestContext } from "vitest";
import {
  type TrainingBatch,
  type TrainingBackend,
  MOMENT_PREFIXES,
  type StateDict,
  omitOptimizerState,
} from "../../main/classify/encoder/backend.ts";
import { BackgroundFileWriter } from "../../main/classify/encoder/background-file-writer.ts";
import { readCheckpoint, serializeCheckpoint } from "../../main/classify/encoder/checkpoints.ts";
import { CpuBackend } from "../../main/classify/encoder/cpu/cpu-backend.ts";
import {
  selectDevice,
  CPU_DEVICE,
  type TrainingDevice,
  createGpuDevice,
  runSelfTest,
  createGpuSettings,
} from "../../main/classify/encoder/devices.ts";
import { fineTune, type FineTuningTask, type TrainingCheckpoint } from "../../main/classify/encoder/fine-tune.ts";
import type { GpuSettings } from "../../main/classify/encoder/gpu/allocation.ts";
import { openGpu } from "../../main/classify/encoder/gpu/device.ts";
import { createEncoderScorer } from "../../main/classify/encoder/scorer.ts";
import { computeGradientError, createProbeConfig, runProbeStep } from "../../main/classify/encoder/self-test.ts";
import type { NoteFeatures } from "../../main/classify/features.ts";
import { NativeCrashError } from "../../main/lib/errors.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { inspectEncoder } from "../../main/models/encoder-directory.ts";
import { countElements, getWeightShapes } from "../../main/models/encoders/network.ts";
import { readTokenizerDefinition } from "../../main/models/encoders/vocabulary.ts";
import { readPretrainedWeights } from "../../main/models/encoders/weights.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { runCli } from "../support/cli.ts";
import { withShaderRewrite, withRtxGeometry } from "../support/gpu.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { getEncoderFixturePath, loadTokenizer, measureParity, loadWeightsWithFixedHead } from "../support/parity.ts";
import { skipOrFail, requireSmallModel } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createEmptyStudy, writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

const gpu = await openGpu();
const MODERNBERT_DROPOUT = {
  embedding_dropout: 0.1,
  attention_dropout: 0.1,
  mlp_dropout: 0.1,
  classifier_dropout: 0.1,
};
const NO_DROPOUT = { hidden_dropout_prob: 0, attention_probs_dropout_prob: 0 };

async function requireDevice(
  name: string,
  skip: TestContext["skip"],
  settings: Partial<GpuSettings> = {},
): Promise<TrainingDevice> {
  if (name === "CPU") return CPU_DEVICE;
  const variant =
    gpu?.variants.find((candidate) => candidate.name === name) ?? skipOrFail(skip, `no Vulkan device has ${name}`);
  return createGpuDevice(gpu!, { ...createGpuSettings(gpu!, variant), ...settings });
}

const random = new SeededRandom("texts");
const EXAMPLES = Array.from({ length: 6 }, (_, index) => ({
  tokenIds: Int32Array.from({ length: 5 + 9 * index }, () => random.nextInteger(5, 60)),
  label: index % 2,
}));
const BATCH = {
  sequences: EXAMPLES.map(({ tokenIds }) => tokenIds),
  labels: EXAMPLES.map(({ label }) => label),
  classWeights: [0.5, 2],
};

const WORKLOAD = { batchSize: 8, maxLength: 60, isTraining: true };

async function runOneStep(
  device: TrainingDevice,
  configOverrides: object = NO_DROPOUT,
  weightOverrides: StateDict = new Map(),
  path = getEncoderFixturePath("longformer"),
  batch: TrainingBatch = BATCH,
) {
  const directory = await inspectEncoder(path);
  await using backend = await device.createBackend({ ...directory.config, ...configOverrides }, WORKLOAD);
  await backend.loadState(new Map([...(await loadWeightsWithFixedHead(directory)), ...weightOverrides]));
  const [loss] = await Array.fromAsync(backend.train([{ ...batch, learningRate: 1e-3 }], new SeededRandom()));
  return { loss: loss!, state: await backend.readState() };
}

describe.for([
  ["CPU", 1e-4],
  ["plain kernels", 1e-4],
  ["tensor cores", 1e-2],
] as const)("on %s", ([name, tolerance]) => {
  test.for(["bert", "roberta", "longformer", "megatron-bert", "modernbert", "modernbert-biased"])(
    "%s matches Hugging Face's token ids, logits and gradients",
    async (architecture, { skip }) => {
      const { hasSameTokenIds, logitError, gradientError } = await measureParity(
        getEncoderFixturePath(architecture),
        await requireDevice(name, skip),
      );
      expect(hasSameTokenIds).toBe(true);
      expect(Math.max(logitError, gradientError)).toBeLessThan(tolerance);
    },
  );

  test.for([
    { architecture: "longformer", key: "encoder.layer.0.attention.self.key.weight", dropout: {} },
    { architecture: "modernbert", key: "layers.1.attn.Wqkv.weight", dropout: MODERNBERT_DROPOUT },
  ])(
    "with dropout, $architecture's gradient matches a finite difference under the same masks",
    async ({ architecture, key, dropout }, { skip }) => {
      const device = await requireDevice(name, skip);
      const path = getEncoderFixturePath(architecture);
      // The small class weights keep the gradient below the clipping norm.
      const batch = { ...BATCH, classWeights: [0.125, 0.5] };
      const { loss, state } = await runOneStep(device, dropout, new Map(), path, batch);
      expect(loss).not.toBe((await runOneStep(device, NO_DROPOUT, new Map(), path, batch)).loss);
      const gradient = state.get(MOMENT_PREFIXES.expAvg + key)!.map((moment) => 10 * moment);
      const initial = (await loadWeightsWithFixedHead(await inspectEncoder(path))).get(key)!;
      const length = Math.hypot(...gradient);
      const computeLossAt = async (distance: number) => {
        const shifted = initial.map((value, i) => value + (distance * gradient[i]!) / length);
        return (await runOneStep(device, dropout, new Map([[key, shifted]]), path, batch)).loss;
      };
      expect(((await computeLossAt(0.04)) - (await computeLossAt(-0.04))) / 0.08 / length).toBeCloseTo(1, 1);
    },
  );

  test("a snapshot is unaffected by steps that run during its readback", async ({ skip }) => {
    const directory = await inspectEncoder(getEncoderFixturePath("bert"));
    await using backend = await (await requireDevice(name, skip)).createBackend(directory.config, WORKLOAD);
    const step = () => Array.fromAsync(backend.train([{ ...BATCH, learningRate: 1e-2 }], new SeededRandom()));
    await backend.loadState(await loadWeightsWithFixedHead(directory));
    await step();
    const before = await backend.readState();
    const { state } = await backend.takeSnapshot();
    await step();
    expect(await state).toEqual(before);
    expect(await backend.readWeights()).not.toEqual(omitOptimizerState(before));
  });

  test("a resumed run equals an uninterrupted one, stops early, and ends with the best epoch's weights", async ({
    skip,
  }) => {
    const directory = await inspectEncoder(getEncoderFixturePath("bert"));
    const study = createEmptyStudy();
    const device = await requireDevice(name, skip);
    const run = async (checkpoint: TrainingCheckpoint, checkpointIntervalSeconds = 0) => {
      await using backend = await device.createBackend(directory.config, { ...WORKLOAD, batchSize: 4 });
      await using writer = new BackgroundFileWriter(study);
      const weightsByEpoch: StateDict[] = [];
      const task: FineTuningTask = {
        checkpoint,
        trainSet: EXAMPLES,
        seed: [1],
        onStep: async () => {},
        evaluate: async () =>
          [0.6, 0.7, 0.65, 0.6, 0.9][
            checkpoint.devAurocs.length + weightsByEpoch.push(await backend.readWeights()) - 1
          ]!,
        checkpointIntervalSeconds,
        saveCheckpoint: (newCheckpoint) => writer.writeFile("epoch", serializeCheckpoint(newCheckpoint)),
      };
      await fineTune(backend, task, {
        epochs: 5,
        batchSize: 4,
        learningRate: 1e-2,
        warmup: 0.2,
        classWeights: true,
        patience: 2,
      });
      return { weightsByEpoch, finalWeights: await backend.readWeights() };
    };
    const initial = { devAurocs: [], state: await loadWeightsWithFixedHead(directory) };
    const withoutCheckpoints = await run(initial, Infinity);
    expect(new EncryptedFileStore(study).listFiles()).toEqual([]);
    const uninterrupted = await run(initial);
    expect(withoutCheckpoints).toEqual(uninterrupted);
    const resumed = await run(readCheckpoint(new EncryptedFileStore(study), "epoch")!);
    expect([uninterrupted.weightsByEpoch.length, resumed.weightsByEpoch.length]).toEqual([4, 1]);
    expect(resumed.weightsByEpoch[0]).toEqual(uninterrupted.weightsByEpoch[3]);
    expect([uninterrupted.finalWeights, resumed.finalWeights]).toEqual([
      uninterrupted.weightsByEpoch[1],
      uninterrupted.weightsByEpoch[1],
    ]);
    expect(uninterrupted.finalWeights).not.toEqual(uninterrupted.weightsByEpoch[3]);
  });

  test.for([0, 1])(
    "a reused backend trains like a new one, and restores a copy of its weights (%i crashes)",
    async (crashCount, { skip }) => {
      const directory = await inspectEncoder(getEncoderFixturePath("longformer"));
      // After a crash, a GPU backend has no buffers for copies of the weights.
      const device = await requireDevice(name, skip, { crashCount });
      const weights = await loadWeightsWithFixedHead(directory);
      const trainFromStart = async (backend: TrainingBackend) => {
        await backend.loadState(weights);
        const step = { ...BATCH, learningRate: 1e-2 };
        return {
          losses: await Array.fromAsync(backend.train([step, step], new SeededRandom())),
          state: await backend.readState(),
        };
      };
      let expected;
      {
        await using backend = await device.createBackend(directory.config, WORKLOAD);
        expected = await trainFromStart(backend);
      }
      await using backend = await device.createBackend(directory.config, WORKLOAD);
      backend.cacheWeights(new Map([...weights].filter(([key]) => !key.startsWith("classifier."))));
      expect(await trainFromStart(backend)).toEqual(expected);
      const copy = await backend.copyWeights();
      const probabilities = await backend.predict(BATCH.sequences);
      await backend.roundWeights();
      expect(await trainFromStart(backend)).toEqual(expected);
      await backend.loadState(weights);
      expect(await copy.read()).toEqual(omitOptimizerState(expected.state));
      await copy.restore();
      expect(await backend.predict(BATCH.sequences)).toEqual(probabilities);
    },
  );

  test("weights are rounded as Float16Array rounds them, including ties, subnormals and overflow", async ({ skip }) => {
    const config = { ...(await inspectEncoder(getEncoderFixturePath("bert"))).config, vocab_size: 20_000 };
    const weights: StateDict = new Map(
      Array.from(getWeightShapes(config), ([key, shape]) => [key, new Float32Array(countElements(shape)).fill(-0.1)]),
    );
    // Each finite float16 magnitude, its midpoint with the next, and the float32 neighbours of that midpoint.
    const float16Values = new Float16Array(Uint16Array.from({ length: 0x7c00 }, (_, bits) => bits).buffer);
    const inputs = [...float16Values].flatMap((value, index) => {
      const midpoint = (value + (float16Values[index + 1] ?? 2 ** 16)) / 2;
      return [value, midpoint, -midpoint, midpoint * (1 + 2 ** -23), midpoint * (1 - 2 ** -23)];
    });
    weights.get("embeddings.word_embeddings.weight")!.set([...inputs, 1e-40, 1e30, -Infinity]);
    await using backend = await (await requireDevice(name, skip)).createBackend(config, WORKLOAD);
    await backend.loadState(weights);
    const rounded = await backend.roundWeights();
    const stored = await backend.readWeights();
    for (const [key, values] of weights) {
      const isWrong = (value: number, index: number) =>
        ![rounded, stored].every((actual) => Object.is(actual.get(key)![index], Math.f16round(value)));
      expect([...values].filter(isWrong)).toEqual([]);
    }
  });
});

test.for(["plain kernels", "tensor cores"])(
  "on %s, micro-batches and chunked weights give the same update, including dropout",
  async (name, { skip }) => {
    const expected = await runOneStep(await requireDevice(name, skip), {});
    const actual = await runOneStep(await requireDevice(name, skip, { crashCount: 5, maxBindingBytes: 12_000 }), {});
    expect(actual.loss).toBe(expected.loss);
    expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-5);
    const key = "classifier.out_proj.weight";
    expect([...actual.state.get(key)!]).toEqual(
      Array.from(expected.state.get(key)!, (value) => expect.closeTo(value, 6) as number),
    );
  },
);

test.for(["plain kernels", "tensor cores"])(
  "on %s, recomputed activations, attention by heads and an embedding table in parts give the same update",
  async (name, { skip }) => {
    const runWith = async (settings: Partial<GpuSettings>) => {
      const device = await requireDevice(name, skip, settings);
      const batch = { sequences: [Int32Array.from({ length: 60 }, (_, index) => 4 * index + 50)], labels: [1] };
      const path = getEncoderFixturePath("modernbert");
      return runOneStep(device, MODERNBERT_DROPOUT, new Map(), path, batch);
    };
    // After this many crashes a micro-batch cannot shrink further, so activations are recomputed.
    const actual = await runWith({ crashCount: 5, maxAttentionFlops: 1, maxBindingBytes: 16_000 });
    const expected = await runWith({});
    expect(actual.loss).toBe(expected.loss);
    expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-6);
  },
);

test("on a long ModernBERT sequence, the CPU's attention in chunks matches the GPU's", async ({ skip }) => {
  const directory = await inspectEncoder(getEncoderFixturePath("modernbert"));
  const sequences = [5, 1030, 33].map((length) => Int32Array.from({ length }, (_, index) => index ** 2 % 289));
  const runOn = async (device: TrainingDevice) => {
    await using backend = await device.createBackend(directory.config, { ...WORKLOAD, maxLength: 1030 });
    await backend.loadState(await loadWeightsWithFixedHead(directory));
    await Array.fromAsync(backend.train([{ sequences, labels: [0, 1, 0], learningRate: 0 }], new SeededRandom()));
    return { risks: await backend.predict(sequences), state: await backend.readState() };
  };
  const expected = await runOn(await requireDevice("plain kernels", skip));
  const actual = await runOn(CPU_DEVICE);
  expect(actual.risks).toEqual(expected.risks.map((risk) => expect.closeTo(risk, 5) as number));
  expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-4);
});

test("on the CPU, a batch above the memory limit runs in micro-batches with the same update", async () => {
  const microBatchDevice: TrainingDevice = {
    ...CPU_DEVICE,
    createBackend: async (config, { batchSize }) => new CpuBackend(config, batchSize, 1e5),
  };
  const actual = await runOneStep(microBatchDevice);
  const expected = await runOneStep(CPU_DEVICE);
  expect(actual.loss).toBeCloseTo(expected.loss, 6);
  expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-5);
});

test("for any sequence lengths and attention window, the GPU matches the CPU's predictions and gradients", async ({
  skip,
}) => {
  const device = await requireDevice("plain kernels", skip);
  const { config: base } = await inspectEncoder(getEncoderFixturePath("longformer"));
  const lengths = fc.array(fc.oneof(fc.constantFrom(1, 2, 32, 33, 257), fc.integer({ min: 1, max: 300 })), {
    minLength: 1,
    maxLength: 4,
  });
  const property = fc.property(
    lengths,
    fc.constantFrom(2, 30, 64, 70, 512),
    async (sequenceLengths, attention_window) => {
      const config = { ...base, ...NO_DROPOUT, attention_window, max_position_embeddings: 302 };
      const sampler = new SeededRandom(sequenceLengths, attention_window);
      const sampleTensor = (shape: number[]) =>
        Float32Array.from({ length: countElements(shape) }, () => 0.4 * sampler.nextGaussian());
      const weights = new Map(Array.from(getWeightShapes(config), ([name, shape]) => [name, sampleTensor(shape)]));
      const sequences = sequenceLengths.map((length) => Int32Array.from({ length }, () => sampler.nextInteger(0, 299)));
      // The second step is shorter, so it would expose stale data from the first.
      const steps = [sequences, sequences.slice(-1)].map((batch) => ({
        sequences: batch,
        labels: batch.map(() => 1),
        learningRate: 0,
      }));
      const runOn = async (target: TrainingDevice) => {
        await using backend = await target.createBackend(config, { batchSize: 2, maxLength: 300, isTraining: true });
        await backend.loadState(weights);
        await Array.fromAsync(backend.train(steps, sampler));
        return { risks: await backend.predict(sequences), state: await backend.readState() };
      };
      const actual = await runOn(device);
      const expected = await runOn(CPU_DEVICE);
      expect(actual.risks).toEqual(expected.risks.map((risk) => expect.closeTo(risk, 5) as number));
      expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-4);
    },
  );
  await fc.assert(property, { numRuns: 12 });
});

test("a head size of 64 on large tiles matches the CPU's gradients, with plain kernels and with RTX fragments", async ({
  skip,
}) => {
  if (gpu?.variants.length !== 2) skipOrFail(skip, "no Vulkan device has tensor cores");
  const expected = await runProbeStep(CPU_DEVICE);
  const rtx = withRtxGeometry(gpu);
  const createLargeTileDevice = (context: typeof gpu) =>
    createGpuDevice(context, { ...createGpuSettings(context, context.variants.at(-1)!), minLargeTileCount: 0 });
  expect(computeGradientError(await runProbeStep(createLargeTileDevice(gpu)), expected)).toBeLessThan(1e-4);
  expect(computeGradientError(await runProbeStep(createLargeTileDevice(rtx)), expected)).toBeLessThan(2e-3);
});

test("the self-test skips a variant that is wrong, does not compile, or has crashed the job twice", async ({
  skip,
}) => {
  if (gpu?.variants.length !== 2) skipOrFail(skip, "no Vulkan device has tensor cores");
  const probeConfig = createProbeConfig((await inspectEncoder(getEncoderFixturePath("bert"))).config);
  const selectVariant = async (rewrite: (code: string) => string, crashCount = 0) =>
    (await runSelfTest(async () => withShaderRewrite((await openGpu())!, rewrite), probeConfig, crashCount))?.variant
      ?.name;
  const negateGradient = (code: string) => code.replace("dx[i] = Vec4(gradient);", "dx[i] = Vec4(-gradient);");
  const onTensorCores = (rewrite: typeof negateGradient) => (code: string) =>
    code.includes("f16") ? rewrite(code) : code;
  expect(await selectVariant((code) => code)).toBe("tensor cores");
  expect(await selectVariant(onTensorCores(negateGradient))).toBe("plain kernels");
  expect(await selectVariant(onTensorCores(() => "not a shader"))).toBe("plain kernels");
  expect(await selectVariant((code) => code, 2)).toBe("plain kernels");
  expect(await selectVariant(negateGradient)).toBeUndefined();
});

test("a lost device raises a NativeCrashError, on which the queue restarts the job", async ({ skip }) => {
  const separateGpu = (await openGpu()) ?? skipOrFail(skip, "there is no Vulkan device");
  const directory = await inspectEncoder(getEncoderFixturePath("bert"));
  await using backend = await createGpuDevice(
    separateGpu,
    createGpuSettings(separateGpu, separateGpu.variants.at(-1)!),
  ).createBackend(directory.config, WORKLOAD);
  await backend.loadState(await loadWeightsWithFixedHead(directory));
  const step = { ...BATCH, learningRate: 1e-3 };
  const losses = backend.train([step, step, step, step, step], new SeededRandom());
  expect((await losses.next()).value).toBeGreaterThan(0);
  separateGpu.device.destroy();
  await expect(Array.fromAsync(losses)).rejects.toThrow(NativeCrashError);
});

test("a float16 overflow lowers the loss scale, and the in-flight steps are retried", async ({ skip }) => {
  const directory = await inspectEncoder(getEncoderFixturePath("longformer"));
  const steps = EXAMPLES.map(({ tokenIds, label }) => ({ sequences: [tokenIds], labels: [label], learningRate: 1e-3 }));
  const run = async (lossScale: number) => {
    await using backend = await (await requireDevice("tensor cores", skip)).createBackend(directory.config, WORKLOAD);
    await backend.loadState((await loadWeightsWithFixedHead(directory)).set("loss scale", Float32Array.of(lossScale)));
    return {
      losses: await Array.fromAsync(backend.train(steps, new SeededRandom())),
      state: await backend.readState(),
    };
  };
  const actual = await run(2 ** 26);
  const expected = await run(2 ** 12);
  expect(actual.state.get("loss scale")![0]).toBeLessThan(2 ** 24);
  expect(actual.state.get("steps taken")![0]).toBe(steps.length);
  expect(actual.losses).toEqual(expected.losses.map((loss) => expect.closeTo(loss, 3) as number));
  expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-2);
});

test("a failed checkpoint write keeps the system's error code", async () => {
  const study = createEmptyStudy();
  writeFileSync(join(study.directory, "weights"), "not a directory");
  await using writer = new BackgroundFileWriter(study);
  const state = serializeCheckpoint({ devAurocs: [], state: new Map() });
  await expect(writer.writeFile("epoch", state)).rejects.toMatchObject({ code: "EEXIST" });
});

test("float16 gradients are accurate on real pretrained weights", async ({ skip }) => {
  const path = requireSmallModel(skip, "encoder");
  const tokenize = await loadTokenizer(path);
  const batch = {
    sequences: [tokenize("She was admitted with mania, and went home on lithium.", 32).tokenIds],
    labels: [1],
    classWeights: [1, 1],
  };
  const actual = await runOneStep(await requireDevice("tensor cores", skip), NO_DROPOUT, new Map(), path, batch);
  const expected = await runOneStep(CPU_DEVICE, NO_DROPOUT, new Map(), path, batch);
  expect(computeGradientError(actual.state, expected.state)).toBeLessThan(1e-2);
});

test("--device gpu accepts a software adapter, names its variant and never falls back; auto rejects a software adapter", async ({
  skip,
}) => {
  const study = join(createTempDirectory(), "s.triptych");
  await runCli(["import", study, writeTempFiles({ "notes.csv": generateLabelledNotes(30) })]);
  const train = [
    "train",
    study,
    "--classifier",
    createTinyEncoder(),
    "--inputs",
    "full",
    "--seeds",
    "1",
    "--epochs",
    "1",
    "--device",
    "gpu",
  ];
  expect((await runCli(train, { VK_ICD_FILENAMES: "none" })).stderr).toMatch(/No GPU was found/);
  if (!gpu) skipOrFail(skip, "there is no Vulkan device");
  expect((await runCli(train)).stderr).toContain(`Trained tiny-bert on ${gpu.name} (${gpu.variants[0]!.name})`);
  const lowMemoryRun = await runCli([...train, "--learning-rate", "1e-4"], { TRIPTYCH_MEMORY_GB: "0.00005" });
  expect(lowMemoryRun.stderr).toMatch(
    /The GPU cannot be used: a text of 32 tokens needs 1 MB, and .* has .* available/,
  );
  expect((await selectDevice("auto")).isGpu).toBe(!gpu.isSoftware);
});

test("a saved encoder scores the same on the GPU and the CPU, and falls back to the CPU when the device is lost", async ({
  skip,
}) => {
  const separateGpu = (await openGpu()) ?? skipOrFail(skip, "there is no Vulkan device");
  const directory = await inspectEncoder(getEncoderFixturePath("longformer"));
  const state = {
    config: directory.config,
    tokenizer: await readTokenizerDefinition(directory),
    maxLength: 60,
    textInputs: ["plain"],
  };
  const weights = await loadWeightsWithFixedHead(directory);
  const notes = ["She slept well and went home on lithium.", "Mania.", ""].map((text) => ({ getText: () => text }));
  await using cpuScorer = await createEncoderScorer(state, weights, "plain", CPU_DEVICE);
  await using gpuScorer = await createEncoderScorer(
    state,
    weights,
    "plain",
    createGpuDevice(separateGpu, createGpuSettings(separateGpu, separateGpu.variants.at(-1)!)),
  );
  const score = (scorer: typeof cpuScorer) => scorer.score(notes as unknown as NoteFeatures[]);
  const expected = await score(cpuScorer);
  expect(await score(gpuScorer)).toEqual(expected.map((risk) => expect.closeTo(risk, 6) as number));
  expect(await gpuScorer.score([])).toEqual([]);
  separateGpu.device.destroy();
  expect(await score(gpuScorer)).toEqual(expected);
});

test("a run that diverges is reported as failed, and is excluded from the metrics", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(40) });
  const messages = await stages.train({
    classifiers: ["svm", createTinyEncoder({ initializer_range: 1e39 })],
    inputs: ["full"],
    seeds: 1,
  });
  expect(messages.at(-1)).toMatch(/tiny-bert failed.*diverged/);
  expect(stages.getMetrics().results.map(({ model }) => model)).toEqual(["svm"]);
});

test("a PyTorch checkpoint that refers to code is rejected", async () => {
  const directory = join(createTempDirectory(), "model");
  cpSync(getEncoderFixturePath("bert"), directory, { recursive: true });
  writeFileSync(join(directory, "pytorch_model.bin"), `${" ".repeat(15)}cbuiltins\nprint\n(S'ran'\ntR.`);
  await expect(readPretrainedWeights(await inspectEncoder(directory))).rejects.toThrow(
    /asks to run code \(builtins.print\)/,
  );
});
