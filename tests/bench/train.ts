// With a GPU: npm run bench -- train --device gpu --encoder BIOMEDBERT_DIRECTORY [--profile] [--seeds N] [--peers none|all|FORM,...]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { TokenIds } from "../../main/classify/encoder/backend.ts";
import {
  CPU_DEVICE,
  type TrainingDevice,
  createGpuDevice,
  createGpuSettings,
} from "../../main/classify/encoder/devices.ts";
import { createBucketedBatches } from "../../main/classify/encoder/fine-tune.ts";
import { computeBudgetBytes, openMeasuredGpu } from "../../main/classify/encoder/gpu/budget.ts";
import { GpuBackend } from "../../main/classify/encoder/gpu/gpu-backend.ts";
import { SQUARED_NORM } from "../../main/classify/encoder/gpu/optimizer.ts";
import { addClassificationHead } from "../../main/classify/encoder/head.ts";
import { createTokenizer } from "../../main/classify/encoder/tokenizer.ts";
import { TrainOptions } from "../../main/classify/options.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { type EncoderDirectory, inspectEncoder } from "../../main/models/encoder-directory.ts";
import { getMaxSequenceLength } from "../../main/models/encoders/architectures.ts";
import { readTokenizerDefinition } from "../../main/models/encoders/vocabulary.ts";
import { readPretrainedWeights } from "../../main/models/encoders/weights.ts";
import { createMockGpu, MODERNBERT_BASE, PAPER_ENCODERS } from "../support/gpu.ts";
import { readPublicTexts } from "./large-extract.ts";
import { type Benchmark, printComparison, PROJECT_ROOT, measureSeconds } from "./measure.ts";
import { benchmarkTrainCommand } from "./train-command.ts";
import { profileKernels } from "./train-profile.ts";

const { batchSize } = TrainOptions.parse({});
const FIXED_STEP_COUNT = 50;

/** The forms of pytorch_train.py. `graph` runs the batches of one fixed shape, and the others those of mixed lengths. */
const PEER_FORMS = new Map([
  ["eager", "PyTorch fp32"],
  ["padded", "PyTorch fp32 padded to 512"],
  ["bf16", "PyTorch bf16"],
  ["graph", "PyTorch bf16, torch.compile in a CUDA graph"],
  ["compiled", "PyTorch bf16, torch.compile"],
]);

interface Timing {
  /** Reading the weights, and placing them on the device. */
  loadSeconds: number;
  /** Untimed steps, which include compilation. */
  warmupSeconds: number;
  stepSeconds: number;
}

/** Each compiled form takes a minute or more to compile, so the default has only the fastest. */
function selectPeerForms(peers: string | undefined, isGpu: boolean): string[] {
  if (peers === "none") return [];
  if (peers === undefined) return isGpu ? ["padded", "bf16", "graph"] : ["eager"];
  const forms = peers === "all" ? [...PEER_FORMS.keys()].filter((form) => isGpu || form !== "graph") : peers.split(",");
  if (forms.every((form) => PEER_FORMS.has(form))) return forms;
  throw new Error(`--peers must be none, all or a list of ${[...PEER_FORMS.keys()].join(", ")}; got ${peers}`);
}

/** Yields each form's timing as soon as it is measured. */
async function* measurePeer(args: string[]): AsyncGenerator<Timing & { form: string }> {
  const script = join(import.meta.dirname, "peers/pytorch_train.py");
  const child = spawn(process.env.PYTHON ?? "python3", [script, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  for await (const line of createInterface(child.stdout)) yield JSON.parse(line) as Timing & { form: string };
  await closed;
  if (child.exitCode !== 0) throw new Error(`pytorch_train.py exited with code ${child.exitCode}`);
}

async function measureTriptych(
  device: TrainingDevice,
  encoder: EncoderDirectory,
  batches: TokenIds[][],
): Promise<Timing> {
  const random = new SeededRandom("bench");
  const steps = batches.map((sequences) => ({
    sequences,
    labels: sequences.map((_, index) => index % 2),
    learningRate: 2e-5,
  }));
  const startMs = performance.now();
  await using backend = await device.createBackend(encoder.config, {
    batchSize,
    maxLength: Math.max(512, ...batches[0]!.map(({ length }) => length)),
    isTraining: true,
  });
  await backend.loadState(addClassificationHead(await readPretrainedWeights(encoder), encoder.config, random));
  // The upload is only queued. A read waits for it.
  if (backend instanceof GpuBackend) await backend.runner.read(SQUARED_NORM);
  const loadSeconds = (performance.now() - startMs) / 1000;
  const warmupSeconds = await measureSeconds(() =>
    Array.fromAsync(backend.train(steps.slice(0, device.isGpu ? 20 : 2), random)),
  );
  return {
    loadSeconds,
    warmupSeconds,
    stepSeconds: await measureSeconds(() => Array.fromAsync(backend.train(steps, random))),
  };
}

function formatTiming({ loadSeconds, warmupSeconds, stepSeconds }: Timing, batches: TokenIds[][]): string {
  const textRate = (batches.flat().length / stepSeconds).toFixed(1);
  const stepMs = ((1000 * stepSeconds) / batches.length).toFixed(1);
  return `${textRate} texts a second, ${stepMs} ms a step; not counted: loading ${loadSeconds.toFixed(2)} s, warm-up ${warmupSeconds.toFixed(2)} s`;
}

/** Whole steps, with dropout, clipping and AdamW, on abstracts as long as summaries. Both sides get the same batches. */
const bench: Benchmark = async (directory, flags) => {
  const gpu = flags.device === "gpu" ? await openMeasuredGpu() : undefined;
  if (flags.device === "gpu" && !gpu) throw new Error("There is no GPU");
  const length = Number(flags.tokens ?? 320);
  if (flags.profile && !gpu) {
    const encoders = Object.entries({ ...PAPER_ENCODERS, "ModernBERT-base": MODERNBERT_BASE });
    const [name, defaultConfig] = encoders.find(([, config]) => length <= getMaxSequenceLength(config))!;
    const config = flags.encoder ? (await inspectEncoder(flags.encoder)).config : defaultConfig;
    const total = Number(flags.memory ?? 8) * 2 ** 30;
    console.log(flags.encoder ?? name);
    return profileKernels(createMockGpu().gpu, config, length, computeBudgetBytes({ total, free: total }));
  }

  const encoder = await inspectEncoder(flags.encoder ?? join(PROJECT_ROOT, "models/all-MiniLM-L6-v2"));
  const random = new SeededRandom("bench");
  const budgetBytes = gpu?.getBudgetBytes(false) ?? 0;
  if (flags.profile && gpu)
    return profileKernels(
      gpu,
      encoder.config,
      length,
      budgetBytes,
      addClassificationHead(await readPretrainedWeights(encoder), encoder.config, random),
    );

  const peerForms = selectPeerForms(flags.peers, gpu !== undefined);
  const noteCount = Number(flags.notes ?? (gpu ? 1600 : 160));
  const tokenize = createTokenizer(await readTokenizerDefinition(encoder), encoder.config);
  const abstracts = readPublicTexts("medical-abstracts").slice(0, noteCount);
  const examples = abstracts.map((text) => tokenize(text, 512));
  const createFixedSequence = () =>
    Int32Array.from({ length }, () => random.nextInteger(0, encoder.config.vocab_size - 1));
  const batches = {
    mixed: createBucketedBatches(examples, batchSize, random).map((batch) => batch.map(({ tokenIds }) => tokenIds)),
    fixed: Array.from({ length: FIXED_STEP_COUNT }, () => Array.from({ length: batchSize }, createFixedSequence)),
  };
  const titles = { mixed: `${abstracts.length} texts`, fixed: `${FIXED_STEP_COUNT} steps of ${batchSize} × ${length}` };

  const bestSeconds = { mixed: Infinity, fixed: Infinity };
  for (const shape of gpu ? (["mixed", "fixed"] as const) : (["mixed"] as const)) {
    for (const device of gpu?.variants.map((variant) =>
      createGpuDevice(gpu, createGpuSettings(gpu, variant, budgetBytes)),
    ) ?? [CPU_DEVICE]) {
      const timing = await measureTriptych(device, encoder, batches[shape]);
      bestSeconds[shape] = Math.min(bestSeconds[shape], timing.stepSeconds);
      printComparison(
        `${titles[shape]} through ${encoder.name} on ${device.name}`,
        timing.stepSeconds,
        {},
        formatTiming(timing, batches[shape]),
      );
    }
  }

  // `--seeds 0` skips the command.
  const seedCounts = flags.seeds === "0" ? [] : [...new Set([1, Number(flags.seeds ?? 3)])];
  if (seedCounts.length > 0)
    await benchmarkTrainCommand(directory, encoder.path, abstracts, gpu ? "gpu" : "cpu", seedCounts);

  if (peerForms.length === 0) return;
  const batchesPath = join(directory, "batches.json");
  writeFileSync(
    batchesPath,
    JSON.stringify(batches, (_, value: unknown) => (value instanceof Int32Array ? [...value] : value)),
  );
  for await (const timing of measurePeer([encoder.path, batchesPath, gpu ? "cuda" : "cpu", ...peerForms])) {
    const shape = timing.form === "graph" ? "fixed" : "mixed";
    const peers = { [PEER_FORMS.get(timing.form)!]: timing.stepSeconds };
    printComparison(titles[shape], bestSeconds[shape], peers, `PyTorch: ${formatTiming(timing, batches[shape])}`);
  }
};
export default bench;
