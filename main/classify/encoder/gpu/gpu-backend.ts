import { chunk } from "simple-statistics";
import type { SeededRandom } from "../../../lib/random.ts";
import { describeNetwork } from "../../../models/encoders/architectures.ts";
import { getHeadDim } from "../../../models/encoders/config.ts";
import type { NetworkDescription } from "../../../models/encoders/description.ts";
import { sigmoid } from "../../../statistics/logistic.ts";
import {
  buildTargets,
  computeAdamStepFactors,
  computeLoss,
  countTokens,
  createHostCopy,
  LOSS_SCALING,
  MOMENT_PREFIXES,
  splitIntoMicroBatches,
  STATE_KEYS,
  type StateDict,
  type TokenIds,
  type TrainingBackend,
  type TrainingStep,
  type WeightsCopy,
} from "../backend.ts";
import { computeRopeTables } from "../rope.ts";
import { COPY_BUFFERS, type GpuAllocation, MAX_MICRO_BATCH_SEQUENCES } from "./allocation.ts";
import { createPackingProgram, PACKED_BUFFER } from "./float16.ts";
import { buildInputs, getRopeRanges, MARGINS, MAX_SEQUENCES_PER_READBACK, TARGETS } from "./inputs.ts";
import { getMaxPositionCount, type MicroBatch } from "./network.ts";
import { createPassProgram } from "./operations.ts";
import { createCastProgram, createOptimizerProgram, SQUARED_NORM } from "./optimizer.ts";
import { ProgramRunner } from "./program-runner.ts";
import type { Program } from "./program.ts";

/** The step whose result is awaited, and two that are queued behind it so that the GPU never idles. */
const MAX_STEPS_IN_FLIGHT = 3;
const MOMENT_BUFFERS = ["expAvg", "expAvgSq"] as const;

interface InFlightStep {
  step: TrainingStep;
  /** The optimizer's step count before this step. */
  previousStepCount: number;
  lossScale: number;
  /** The squared gradient norm, followed by each sequence's margin. */
  results: Promise<Float32Array>;
}

export class GpuBackend implements TrainingBackend {
  readonly runner: ProgramRunner;
  readonly #allocation: GpuAllocation;
  readonly #description: NetworkDescription;
  #stepCount = 0;
  #lossScale = 1;
  /** The arrays that the buffer `COPY_BUFFERS.pretrained` holds. */
  #cachedWeights: StateDict = new Map();
  /** The host memory of snapshots, by buffer name. It is reused, as the page faults of a new gigabyte block the main thread. */
  readonly #snapshotMemory = new Map<string, SharedArrayBuffer>();

  constructor(device: GPUDevice, allocation: GpuAllocation) {
    this.runner = new ProgramRunner(device, allocation);
    this.#allocation = allocation;
    this.#description = describeNetwork(allocation.config);
    this.#uploadRopeTables();
  }

  async loadState(state: StateDict): Promise<void> {
    const { layout } = this.#allocation;
    if (this.#cachedWeights.size > 0) this.runner.copyBuffer(COPY_BUFFERS.pretrained, "weights");
    for (const name of layout.shapes.keys()) {
      const values = state.get(name)!;
      if (values !== this.#cachedWeights.get(name)) this.runner.write(layout.getRange("weights", name), values);
    }
    this.#initializeState(state);
  }

  cacheWeights(weights: StateDict): void {
    const { layout, bufferSizes } = this.#allocation;
    if (!bufferSizes.has(COPY_BUFFERS.pretrained)) return;
    for (const [name, values] of weights)
      this.runner.write({ ...layout.getRange("weights", name), buffer: COPY_BUFFERS.pretrained }, values);
    this.#cachedWeights = new Map(weights);
  }

  async copyWeights(): Promise<WeightsCopy> {
    if (!this.#allocation.bufferSizes.has(COPY_BUFFERS.best)) return createHostCopy(this, await this.readWeights());
    this.runner.copyBuffer("weights", COPY_BUFFERS.best);
    return {
      restore: async () => {
        this.runner.copyBuffer(COPY_BUFFERS.best, "weights");
        this.#initializeState(new Map());
      },
      read: () => this.#readStateDict(COPY_BUFFERS.best, { includeOptimizer: false }),
    };
  }

  async roundWeights(): Promise<Map<string, Float16Array>> {
    const { layout } = this.#allocation;
    const memory = new SharedArrayBuffer(layout.elementCount * Float16Array.BYTES_PER_ELEMENT);
    this.runner.run(createPackingProgram(this.#allocation));
    this.runner.run(createCastProgram(this.#allocation));
    await this.runner.readInto(new Map([[PACKED_BUFFER, memory]]), false);
    this.runner.clearBuffer(PACKED_BUFFER);
    return new Map(
      layout.shapes.keys().map((name) => {
        const { byteOffset, byteLength } = layout.getRange("weightsF16", name);
        return [name, new Float16Array(memory, byteOffset, byteLength / 2)];
      }),
    );
  }

  readWeights(): Promise<StateDict> {
    return this.#readStateDict("weights", { includeOptimizer: false });
  }

  readState(): Promise<StateDict> {
    return this.#readStateDict("weights", { includeOptimizer: true });
  }

  async takeSnapshot(): Promise<{ state: Promise<StateDict> }> {
    const state = this.#readStateDict("weights", { includeOptimizer: true }, this.#snapshotMemory);
    if (!this.#allocation.hasSnapshotMemory) await state;
    return { state };
  }

  async *train(steps: TrainingStep[], random: SeededRandom): AsyncGenerator<number> {
    const seededSteps = steps.map((step) => ({ step, dropoutSeed: random.nextInteger(0, 2 ** 31) }));
    const inFlight: InFlightStep[] = [];
    const drainQueue = () => Promise.allSettled(inFlight.splice(0).map(({ results }) => results));
    try {
      let completedCount = 0;
      while (completedCount < steps.length) {
        const nextSteps = seededSteps.slice(completedCount + inFlight.length, completedCount + MAX_STEPS_IN_FLIGHT);
        for (const { step, dropoutSeed } of nextSteps) inFlight.push(await this.#submitStep(step, dropoutSeed));
        const { step, previousStepCount, lossScale, results } = inFlight.shift()!;
        const [squaredNorm, ...margins] = await results;
        if (Number.isFinite(squaredNorm)) {
          completedCount++;
          yield computeLoss(step, margins);
        } else if (lossScale === 1) {
          yield Number.NaN;
          return;
        } else {
          // The overflow made this step and the later ones no-ops. They are retried at half the scale, so no batch is skipped.
          await drainQueue();
          this.runner.clearBuffer(SQUARED_NORM.buffer);
          this.#stepCount = previousStepCount;
          this.#lossScale = lossScale / 2;
        }
      }
    } finally {
      await drainQueue();
    }
  }

  async predict(sequences: TokenIds[]): Promise<number[]> {
    if (sequences.length === 0) return [];
    // Attention's grid is sized for a micro-batch's longest sequence, so sequences of similar length go together.
    const sortedEntries = [...sequences.entries()].sort(([, a], [, b]) => a.length - b.length);
    const probabilities = sequences.map(() => Number.NaN);
    for (const entries of chunk(sortedEntries, MAX_SEQUENCES_PER_READBACK)) {
      await this.#runPasses(entries.map(([, sequence]) => sequence));
      const margins = await this.runner.read(MARGINS);
      for (const [row, [index]] of entries.entries()) probabilities[index] = sigmoid(margins[row]!);
    }
    return probabilities;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.runner[Symbol.asyncDispose]();
  }

  #uploadRopeTables(): void {
    const headDim = getHeadDim(this.#allocation.config);
    for (const base of new Set(this.#description.layers.flatMap(({ attention }) => attention.ropeBase ?? []))) {
      const { cos, sin } = computeRopeTables(base, headDim, getMaxPositionCount(this.#allocation));
      const ranges = getRopeRanges(base, cos.length);
      this.runner.write(ranges.cos, cos);
      this.runner.write(ranges.sin, sin);
    }
  }

  /** Derives the float16 copy from newly set weights. Takes the optimizer's state from `state`, or resets it. */
  #initializeState(state: StateDict): void {
    const { layout, variant, bufferSizes } = this.#allocation;
    this.runner.run(createCastProgram(this.#allocation));
    if (!bufferSizes.has("gradients")) return;
    for (const buffer of MOMENT_BUFFERS) {
      this.runner.clearBuffer(buffer);
      for (const name of layout.shapes.keys()) {
        const moments = state.get(MOMENT_PREFIXES[buffer] + name);
        if (moments) this.runner.write(layout.getRange(buffer, name), moments);
      }
    }
    this.runner.clearBuffer(SQUARED_NORM.buffer);
    this.#stepCount = state.get(STATE_KEYS.stepCount)?.[0] ?? 0;
    const initialLossScale = LOSS_SCALING.initialScales[this.#description.head.pooling];
    const savedLossScale = state.get(STATE_KEYS.lossScale)?.[0] ?? initialLossScale;
    this.#lossScale = variant.name === "tensor cores" ? savedLossScale : 1;
  }

  /** Reads the weights in `weightBuffer` into `hostMemory`, which is keyed by buffer name and filled in where it lacks an entry. */
  async #readStateDict(
    weightBuffer: string,
    { includeOptimizer }: { includeOptimizer: boolean },
    hostMemory = new Map<string, SharedArrayBuffer>(),
  ): Promise<StateDict> {
    const { layout, hasSnapshotMemory, bufferSizes } = this.#allocation;
    const state: StateDict = new Map();
    const addViews = (buffer: string, keyPrefix: string) => {
      const memory = hostMemory.getOrInsertComputed(buffer, () => new SharedArrayBuffer(bufferSizes.get(buffer)!));
      for (const name of layout.shapes.keys()) {
        const { byteOffset, byteLength } = layout.getRange("weights", name);
        state.set(keyPrefix + name, new Float32Array(memory, byteOffset, byteLength / 4));
      }
    };
    addViews(weightBuffer, "");
    if (includeOptimizer) {
      for (const buffer of MOMENT_BUFFERS) addViews(buffer, MOMENT_PREFIXES[buffer]);
      state.set(STATE_KEYS.stepCount, Float32Array.of(this.#stepCount));
      state.set(STATE_KEYS.lossScale, Float32Array.of(this.#lossScale));
    }
    await this.runner.readInto(hostMemory, hasSnapshotMemory);
    return state;
  }

  async #compileAndRun(program: Program): Promise<void> {
    await this.runner.compile(program);
    this.runner.run(program);
  }

  /** Queues the step's passes, its optimizer update and the readback of its results. */
  async #submitStep(step: TrainingStep, dropoutSeed: number): Promise<InFlightStep> {
    const previousStepCount = this.#stepCount++;
    const stepNumber = previousStepCount + 1;
    const lossScale = this.#lossScale;
    const scaledTargets = buildTargets(step).map((weight) => weight * lossScale);
    this.runner.write(TARGETS, scaledTargets);
    await this.#runPasses(step.sequences, dropoutSeed);
    const factors = computeAdamStepFactors(stepNumber, step.learningRate);
    await this.#compileAndRun(createOptimizerProgram(this.#allocation, { ...factors, lossScale }));
    const results = this.runner.read(SQUARED_NORM, { ...MARGINS, byteLength: 4 * step.sequences.length });
    // `train` reports a rejection when it awaits this step.
    results.catch(() => {});
    if (this.#allocation.variant.name === "tensor cores" && stepNumber % LOSS_SCALING.growthInterval === 0)
      this.#lossScale = Math.min(LOSS_SCALING.maxScale, 2 * lossScale);
    return { step, previousStepCount, lossScale, results };
  }

  /** Runs the forward pass in as few micro-batches as fit, and the backward pass too if `dropoutSeed` is given. */
  async #runPasses(sequences: TokenIds[], dropoutSeed?: number): Promise<void> {
    const { maxMicroBatchTokens } = this.#allocation;
    const canFit = (group: TokenIds[]) =>
      group.length <= MAX_MICRO_BATCH_SEQUENCES && countTokens(group) <= maxMicroBatchTokens;
    let sequenceOffset = 0;
    let tokenOffset = 0;
    for (const group of splitIntoMicroBatches(sequences, canFit)) {
      const tokenCount = countTokens(group);
      if (tokenCount > maxMicroBatchTokens)
        throw new RangeError(
          `A sequence has ${tokenCount} tokens, but the backend was allocated for ${maxMicroBatchTokens}`,
        );
      for (const [range, values] of buildInputs(group, this.#description.embeddings, dropoutSeed !== undefined))
        this.runner.write(range, values);
      const microBatch: MicroBatch = {
        sequenceCount: group.length,
        tokenCount,
        maxSequenceLength: Math.max(...group.map(({ length }) => length)),
        sequenceOffset,
        tokenOffset,
        dropoutSeed,
      };
      await this.#compileAndRun(createPassProgram(this.#allocation, microBatch));
      sequenceOffset += group.length;
      tokenOffset += tokenCount;
    }
  }
}
