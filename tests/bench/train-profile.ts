// `train --profile`: what each kernel of one step costs.
import { sum } from "simple-statistics";
import type { StateDict } from "../../main/classify/encoder/backend.ts";
import { createGpuDevice, createGpuSettings } from "../../main/classify/encoder/devices.ts";
import type { GpuContext } from "../../main/classify/encoder/gpu/device.ts";
import type { GpuBackend } from "../../main/classify/encoder/gpu/gpu-backend.ts";
import { BUFFER_USAGE, estimateSlowGpuSeconds, MAP_MODE } from "../../main/classify/encoder/gpu/program-runner.ts";
import type { KernelDispatch } from "../../main/classify/encoder/gpu/program.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import type { EncoderConfig } from "../../main/models/encoders/config.ts";
import { withMethodOverrides } from "../support/gpu.ts";

/** WebGPU's limit for one query set. */
const MAX_TIMESTAMP_COUNT = 4096;

/** A batch of longer texts has more dispatches than there are timestamps, and one of them fills a micro-batch. */
const MAX_BATCHED_LENGTH = 4096;

/** Wraps `gpu` so that each dispatch runs in its own compute pass, between two timestamps. */
function withTimestamps(gpu: GpuContext) {
  const { device } = gpu;
  const querySet = device.createQuerySet({ type: "timestamp", count: MAX_TIMESTAMP_COUNT });
  let timestampCount = 0;
  const createCommandEncoder = () => {
    const encoder = device.createCommandEncoder();
    let pass: GPUComputePassEncoder;
    const timedPass = {
      setPipeline(pipeline: GPUComputePipeline) {
        // A warm-up that retries its step at lower loss scales can need more timestamps than there are.
        const timestampWrites = {
          querySet,
          beginningOfPassWriteIndex: timestampCount++ % MAX_TIMESTAMP_COUNT,
          endOfPassWriteIndex: timestampCount++ % MAX_TIMESTAMP_COUNT,
        };
        (pass = encoder.beginComputePass({ timestampWrites })).setPipeline(pipeline);
      },
      setBindGroup: (index: number, bindGroup: GPUBindGroup) => pass.setBindGroup(index, bindGroup),
      dispatchWorkgroups: (x: number, y?: number, z?: number) => (pass.dispatchWorkgroups(x, y, z), pass.end()),
      end() {},
    };
    return withMethodOverrides(encoder, { beginComputePass: () => timedPass as unknown as GPUComputePassEncoder });
  };
  /** In milliseconds, for each dispatch since the last call. */
  const readDurationsMs = async () => {
    timestampCount = Math.min(timestampCount, MAX_TIMESTAMP_COUNT);
    const size = 8 * timestampCount;
    const resolved = device.createBuffer({ size, usage: BUFFER_USAGE.QUERY_RESOLVE | BUFFER_USAGE.COPY_SRC });
    const stagingBuffer = device.createBuffer({ size, usage: BUFFER_USAGE.MAP_READ | BUFFER_USAGE.COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.resolveQuerySet(querySet, 0, timestampCount, resolved, 0);
    encoder.copyBufferToBuffer(resolved, 0, stagingBuffer, 0, size);
    device.queue.submit([encoder.finish()]);
    await stagingBuffer.mapAsync(MAP_MODE.READ);
    const timestamps = new BigUint64Array(stagingBuffer.getMappedRange());
    timestampCount = 0;
    return Array.from(
      { length: timestamps.length / 2 },
      (_, i) => Number(timestamps[2 * i + 1]! - timestamps[2 * i]!) / 1e6,
    );
  };
  return { gpu: { ...gpu, device: withMethodOverrides(device, { createCommandEncoder }) }, readDurationsMs };
}

/** Profiles one step of 8 sequences, or of one long one, with each kernel variant. Without `weights` the GPU is a mock, and there are no timings. */
export async function profileKernels(
  baseGpu: GpuContext,
  config: EncoderConfig,
  length: number,
  budgetBytes: number,
  weights?: StateDict,
) {
  const { gpu, readDurationsMs } = weights
    ? withTimestamps(baseGpu)
    : { gpu: baseGpu, readDurationsMs: async () => [] };
  const random = new SeededRandom("profile");
  const sequences = Array.from({ length: length > MAX_BATCHED_LENGTH ? 1 : 8 }, () =>
    Int32Array.from({ length }, () => random.nextInteger(0, config.vocab_size - 1)),
  );
  const step = { sequences, labels: sequences.map((_, index) => index % 2), learningRate: 2e-5 };
  const workload = { batchSize: 8, maxLength: length, isTraining: true };
  for (const variant of gpu.variants) {
    const device = createGpuDevice(gpu, createGpuSettings(gpu, variant, budgetBytes));
    await using backend = (await device.createBackend(config, workload)) as GpuBackend;
    if (weights) await backend.loadState(weights);
    await Array.fromAsync(backend.train([step], random));
    await readDurationsMs();
    const submissions: KernelDispatch[][] = [];
    backend.runner.onSubmit = (dispatches) => submissions.push(dispatches);
    await Array.fromAsync(backend.train([step], random));
    const durationsMs = await readDurationsMs();
    const timedDispatches = submissions.flat().map((dispatch, index) => ({ ...dispatch, ms: durationsMs[index] ?? 0 }));
    const summarizeDispatches = (dispatches: typeof timedDispatches) => {
      const sumField = (key: "ms" | "trafficBytes" | "flops", unit = 1) =>
        Number((dispatches.reduce((total, dispatch) => total + dispatch[key], 0) / unit).toFixed(1));
      return {
        dispatches: dispatches.length,
        MB: sumField("trafficBytes", 1e6),
        GFLOP: sumField("flops", 1e9),
        ...(weights && { ms: sumField("ms") }),
      };
    };
    const memoryGigabytes = (device.estimateMemoryBytes(config, workload) / 1e9).toFixed(2);
    const remainingDurationsMs = [...durationsMs];
    const submissionsMs = submissions.map((dispatches) =>
      weights
        ? sum(remainingDurationsMs.splice(0, dispatches.length))
        : 1000 * sum(dispatches.map(estimateSlowGpuSeconds)),
    );
    const longestSubmission = `${Math.max(...submissionsMs).toFixed(1)} ms${weights ? "" : " on a slow GPU"}`;
    console.log(
      `${sequences.length} × ${length} on ${device.name}: ${memoryGigabytes} GB allocated; ` +
        `${submissions.length} submissions, the longest ${longestSubmission}`,
    );
    const kernels = Array.from(
      Map.groupBy(timedDispatches, ({ kernel }) => kernel.name),
      ([name, dispatches]) => [name, summarizeDispatches(dispatches)],
    );
    console.table({ ...Object.fromEntries(kernels), total: summarizeDispatches(timedDispatches) });
  }
}
