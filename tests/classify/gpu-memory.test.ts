// The GPU memory and work that training needs at the paper's model sizes, measured on a mock GPU.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { BackendCache } from "../../main/classify/encoder/backend-cache.ts";
import type { Workload } from "../../main/classify/encoder/backend.ts";
import { getCheckpointIntervalSeconds } from "../../main/classify/encoder/checkpoints.ts";
import { CPU_DEVICE, createGpuDevice, createGpuSettings } from "../../main/classify/encoder/devices.ts";
import { getTrainingWorkload } from "../../main/classify/encoder/encoder.ts";
import { getMinMemoryBytes } from "../../main/classify/encoder/gpu/allocation.ts";
import { computeBudgetBytes } from "../../main/classify/encoder/gpu/budget.ts";
import type { KernelVariant } from "../../main/classify/encoder/gpu/device.ts";
import type { GpuBackend } from "../../main/classify/encoder/gpu/gpu-backend.ts";
import { estimateSlowGpuSeconds } from "../../main/classify/encoder/gpu/program-runner.ts";
import type { KernelDispatch } from "../../main/classify/encoder/gpu/program.ts";
import { formatBytes } from "../../main/lib/format.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { checkEncoderFitOnDevice } from "../../main/maintenance/doctor/model-fit.ts";
import type { EncoderConfig } from "../../main/models/encoders/config.ts";
import { getWeightShapes } from "../../main/models/encoders/network.ts";
import { createMockGpu, MODERNBERT_BASE, PAPER_ENCODERS } from "../support/gpu.ts";

const { BiomedBERT: BERT, "Clinical-Longformer": LONGFORMER } = PAPER_ENCODERS;
const VARIANTS = createMockGpu().gpu.variants;
/** With 1.5 GB taken by the desktop. */
const BUDGET_8_GB = computeBudgetBytes({ total: 8 * 2 ** 30, free: 8 * 2 ** 30 - 1.5e9 });

/** Trains on batches with these sequence lengths, and then predicts all sequences. */
async function runOnMockGpu(
  config: EncoderConfig,
  workload: Workload,
  variant: KernelVariant,
  budgetBytes: number,
  batches: number[][],
) {
  const { gpu, stats } = createMockGpu();
  const device = createGpuDevice(gpu, createGpuSettings(gpu, variant, budgetBytes));
  const steps = batches.map((lengths) => ({
    sequences: lengths.map((length) => new Int32Array(length)),
    labels: lengths.map(() => 1),
    learningRate: 0,
  }));
  const submissions: KernelDispatch[][] = [];
  await using backend = (await device.createBackend(config, workload)) as GpuBackend;
  backend.runner.onSubmit = (dispatches) => submissions.push(dispatches);
  await Array.fromAsync(backend.train(steps, new SeededRandom()));
  const trainingDispatches = submissions.flat();
  await backend.predict(steps.flatMap(({ sequences }) => sequences));
  await backend.readState();
  return { device, stats, submissions, trainingDispatches };
}

const createFullBatch = ({ batchSize, maxLength }: Workload) => Array<number>(batchSize).fill(maxLength);
const sumOverDispatches = (dispatches: KernelDispatch[], getValue: (dispatch: KernelDispatch) => number) =>
  dispatches.reduce((sum, dispatch) => sum + getValue(dispatch), 0);

test("for any batches, peak memory is within the budget and equals the estimate, and all of it is freed", async () => {
  const lengths = fc.array(fc.double({ min: 0, max: 1, noNaN: true }), { minLength: 1, maxLength: 12 });
  const property = fc.property(
    fc.constantFrom(BERT, LONGFORMER),
    fc.constantFrom(...VARIANTS),
    fc.double({ min: 1, max: 1.5, noNaN: true }),
    fc.array(lengths, { minLength: 1, maxLength: 3 }),
    async (config, variant, budgetFactor, lengthFractions) => {
      const workload = getTrainingWorkload(config);
      const budgetBytes =
        budgetFactor * getMinMemoryBytes(config, workload, createGpuSettings(createMockGpu().gpu, variant));
      const batches = lengthFractions.map((batch) =>
        batch.map((fraction) => Math.max(1, Math.round(fraction * workload.maxLength))),
      );
      const { device, stats } = await runOnMockGpu(config, workload, variant, budgetBytes, batches);
      const estimatedBytes = device.estimateMemoryBytes(config, workload);
      expect(stats.peakBytes).toBeLessThanOrEqual(estimatedBytes);
      expect(estimatedBytes).toBeLessThanOrEqual(budgetBytes);
      expect(stats.peakBytes).toBeGreaterThan(0.999 * estimatedBytes);
      expect(checkEncoderFitOnDevice(device, config, workload).text).toContain(
        `needs about ${formatBytes(estimatedBytes)}`,
      );
      expect(stats.allocatedBytes).toBe(0);
    },
  );
  await fc.assert(property, { numRuns: 20 });
});

test.for(VARIANTS)(
  "on $name, the paper's encoders and ModernBERT fit in 8 GB, and each submission stays far below the Windows GPU timeout",
  async (variant) => {
    const workloads: [EncoderConfig, Workload][] = [
      [BERT, getTrainingWorkload(BERT)],
      [BERT, { batchSize: 256, maxLength: 512, isTraining: true }],
      [LONGFORMER, getTrainingWorkload(LONGFORMER)],
      [LONGFORMER, { batchSize: 8, maxLength: 4096, isTraining: true }],
      [MODERNBERT_BASE, getTrainingWorkload(MODERNBERT_BASE)],
    ];
    for (const [config, workload] of workloads) {
      const { stats, submissions } = await runOnMockGpu(config, workload, variant, BUDGET_8_GB, [
        createFullBatch(workload),
      ]);
      expect(stats.peakBytes).toBeLessThanOrEqual(BUDGET_8_GB);
      expect(
        Math.max(...submissions.map((submission) => sumOverDispatches(submission, estimateSlowGpuSeconds))),
      ).toBeLessThanOrEqual(0.25);
    }
  },
);

test("ModernBERT recomputes activations only if 8,192 tokens do not fit otherwise, and never its attention", async () => {
  const workload = getTrainingWorkload(MODERNBERT_BASE);
  expect(workload.maxLength).toBe(8192);
  const countFlops = async (budgetBytes: number, length: number) => {
    const { trainingDispatches } = await runOnMockGpu(MODERNBERT_BASE, workload, VARIANTS[0]!, budgetBytes, [[length]]);
    const sumFlops = (isAttention: boolean) =>
      sumOverDispatches(trainingDispatches, ({ kernel, flops }) =>
        kernel.name.startsWith("attention") === isAttention ? flops : 0,
      );
    return { attention: sumFlops(true), gemm: sumFlops(false) };
  };
  const stored = await countFlops(2 * BUDGET_8_GB, 8192);
  const recomputed = await countFlops(BUDGET_8_GB, 8192);
  expect(recomputed.attention).toBe(stored.attention);
  expect(recomputed.gemm / stored.gemm).toBeCloseTo(1.24, 1);
  // Only 8 of the 22 layers attend to the whole sequence.
  const layerFlops = 10 * 2 * 8192 ** 2 * 768;
  expect(stored.attention / layerFlops).toBeCloseTo(8.3, 1);
});

test("a sequence that exceeds the memory budget is rejected before any allocation", async () => {
  const { gpu, stats } = createMockGpu();
  const device = createGpuDevice(gpu, createGpuSettings(gpu, VARIANTS[0]!, 3e9));
  await expect(device.createBackend(LONGFORMER, { batchSize: 8, maxLength: 4096, isTraining: true })).rejects.toThrow(
    /a text of 4,096 tokens needs 3\.\d GB, and Mock GPU has 3\.0 GB available/,
  );
  expect(stats.peakBytes).toBe(0);
  // Scoring needs no gradients or moments.
  expect(device.estimateMemoryBytes(LONGFORMER, { batchSize: 8, maxLength: 4096, isTraining: false })).toBeLessThan(
    1.2e9,
  );
  const { status, text } = checkEncoderFitOnDevice(
    { ...CPU_DEVICE, fallbackReason: "it is too small" },
    BERT,
    getTrainingWorkload(BERT),
  );
  expect([status === "fits", text]).toEqual([false, expect.stringContaining("cannot be used: it is too small")]);
});

test.for([
  { config: BERT, isBlocking: false },
  { config: LONGFORMER, isBlocking: true },
])(
  "on 8 GB, a snapshot blocks training only if its staging buffers do not fit ($isBlocking)",
  async ({ config, isBlocking }) => {
    const { gpu, stats } = createMockGpu();
    await using backend = await createGpuDevice(gpu, createGpuSettings(gpu, VARIANTS[1]!, BUDGET_8_GB)).createBackend(
      config,
      getTrainingWorkload(config),
    );
    const initialBytes = stats.allocatedBytes;
    const { state } = await backend.takeSnapshot();
    expect(stats.allocatedBytes === initialBytes).toBe(isBlocking);
    await state;
    expect(stats.allocatedBytes).toBe(initialBytes);
  },
);

test("on 8 GB, runs share one backend, which caches the pretrained weights and is replaced only for longer sequences", async () => {
  const { gpu, stats } = createMockGpu();
  let uploadedBytes = 0;
  const writeBuffer = (_buffer: unknown, _offset: number, data: { byteLength: number }) =>
    void (uploadedBytes += data.byteLength);
  Object.assign(gpu.device.queue, { writeBuffer });
  // The counting device reads no values, so all weights can be one array.
  const values = new Float32Array(2 ** 18);
  const weights = new Map(
    getWeightShapes(BERT)
      .keys()
      .map((name) => [name, values]),
  );
  const cache = new BackendCache(
    createGpuDevice(gpu, createGpuSettings(gpu, VARIANTS[0]!, BUDGET_8_GB)),
    BERT,
    8,
    weights,
  );
  const first = await cache.getBackend(400);
  expect(await cache.getBackend(300)).toBe(first);
  const second = await cache.getBackend(512);
  expect(second).not.toBe(first);
  uploadedBytes = 0;
  await second.loadState(weights);
  expect(uploadedBytes).toBeLessThan(values.byteLength);
  expect(stats.peakBytes).toBeLessThanOrEqual(BUDGET_8_GB);
  await cache.releaseBackend();
  expect(stats.allocatedBytes).toBe(0);
});

test("the checkpoint interval grows with the model's size", () => {
  expect([BERT, LONGFORMER].map(getCheckpointIntervalSeconds)).toEqual([26, 35]);
});

test("the budget depends on free memory, total memory and the user's limit", () => {
  const GB = 2 ** 30;
  expect(computeBudgetBytes({ free: 5 * GB, total: 10 * GB }) / GB).toBeCloseTo(4.2);
  expect(computeBudgetBytes({ free: 20 * GB, total: 24 * GB }, 10 * GB) / GB).toBeCloseTo(9.2);
  expect(computeBudgetBytes({ free: 0, total: 8 * GB })).toBe(0);
});

test("FLOPs include no padding and are linear in length for Longformer, and three steps are in flight", async () => {
  const countFlops = async (config: EncoderConfig, lengths: number[]) => {
    const workload = { batchSize: 8, maxLength: Math.max(...lengths), isTraining: true };
    const { trainingDispatches } = await runOnMockGpu(config, workload, VARIANTS[0]!, Infinity, [lengths]);
    return sumOverDispatches(trainingDispatches, ({ flops }) => flops);
  };
  expect(await countFlops(BERT, [512, 16, 16, 16])).toBeLessThan(1.1 * (await countFlops(BERT, [512])));
  expect(await countFlops(LONGFORMER, [4096])).toBeLessThan(4.01 * (await countFlops(LONGFORMER, [1024])));
  const { stats } = await runOnMockGpu(BERT, getTrainingWorkload(BERT), VARIANTS[0]!, Infinity, [
    [9],
    [9],
    [9],
    [9],
    [9],
  ]);
  expect(stats.maxPendingReadbacks).toBe(3);
});
