import type { InferenceSession, Tensor } from "onnxruntime-node";
import type { SeededRandom } from "../../../lib/random.ts";
import { describeNetwork } from "../../../models/encoders/architectures.ts";
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import { buildNetwork, countElements, getWeightShapes } from "../../../models/encoders/network.ts";
import { sigmoid } from "../../../statistics/logistic.ts";
import {
  buildTargets,
  computeLoss,
  countTokens,
  createHostCopy,
  omitOptimizerState,
  splitIntoMicroBatches,
  STATE_KEYS,
  type StateDict,
  type TokenIds,
  type TrainingBackend,
  type TrainingStep,
  type WeightsCopy,
} from "../backend.ts";
import { sumSquares } from "./adam-kernels.ts";
import { AdamParameter, addInPlace, computeClippedStepFactors } from "./adam.ts";
import { DropoutMaskPool } from "./dropout-masks.ts";
import { SparseEmbeddings } from "./embeddings.ts";
import { GraphBuilder, type GraphLayout } from "./graph-builder.ts";
import { estimateActivationBytes, getQueryChunkCount, MAX_ACTIVATION_BYTES } from "./memory.ts";
import type { OnnxValue } from "./onnx-graph.ts";
import { INPUT_NAMES, OnnxOperations } from "./operations.ts";
import { createSession, ort } from "./runtime.ts";

interface CompiledGraph extends Pick<GraphBuilder, "layout" | "dropoutMasks" | "derivedInputs"> {
  session: InferenceSession;
  logitsOutput: OnnxValue;
  /** By graph input: the output that holds its gradient. */
  gradientOutputs: Map<OnnxValue, OnnxValue>;
}

/** onnxruntime-node has no training API, so a training graph includes its own backward pass, and takes the weights as inputs. */
async function compileGraph(
  config: EncoderConfig,
  layout: GraphLayout,
  differentiableInputs: OnnxValue[],
): Promise<CompiledGraph> {
  const builder = new GraphBuilder(layout);
  const { graph, tape, dropoutMasks, derivedInputs } = builder;
  const logitsOutput = buildNetwork(new OnnxOperations(builder, config), config);
  const gradientOutputs = new Map<OnnxValue, OnnxValue>();
  if (layout.isTraining) {
    const targets = graph.addInput(INPUT_NAMES.targets);
    const probabilities = graph.apply("Softmax", [logitsOutput], { axis: -1 });
    const dLogits = graph.sub(graph.mul(probabilities, graph.apply("ReduceSum", [targets, [1]])), targets);
    const gradients = tape.backpropagate(logitsOutput, dLogits, (a, b) => graph.add(a, b));
    for (const input of differentiableInputs) gradientOutputs.set(input, gradients.get(input)!);
  }
  const session = await createSession(graph.serialize([logitsOutput, ...gradientOutputs.values()]));
  return { session, layout, dropoutMasks, derivedInputs, logitsOutput, gradientOutputs };
}

/** Fills a micro-batch up to the graph's batch size. Its targets are zero, so it has no gradient. */
const DUMMY_SEQUENCE = Int32Array.of(0);

/** Returns the log odds of label 1 for the first `count` sequences. */
function computeMargins(logits: Tensor, count: number): number[] {
  const values = logits.data as Float32Array;
  return Array.from({ length: count }, (_, row) => values[2 * row + 1]! - values[2 * row]!);
}

function cloneStateDict(state: StateDict): StateDict {
  return new Map(Array.from(state, ([key, values]) => [key, values.slice()]));
}

/** Trains on ONNX Runtime, with packed sequences. */
export class CpuBackend implements TrainingBackend {
  readonly #config: EncoderConfig;
  readonly #batchSize: number;
  readonly #maxActivationBytes: number;
  /** The weights that are graph inputs: all but the embedding tables. */
  readonly #denseShapes: Map<string, number[]>;
  readonly #dropoutMaskPool = new DropoutMaskPool();
  /** By the JSON of their layout. */
  readonly #graphs = new Map<string, CompiledGraph>();
  #state: StateDict = new Map();
  #denseParameters = new Map<string, AdamParameter>();
  #embeddings!: SparseEmbeddings;
  /** The arrays of the last snapshot, which the next reuses. */
  readonly #snapshotArrays: StateDict = new Map();

  constructor(config: EncoderConfig, batchSize: number, maxActivationBytes = MAX_ACTIVATION_BYTES) {
    this.#config = config;
    this.#batchSize = batchSize;
    this.#maxActivationBytes = maxActivationBytes;
    this.#denseShapes = getWeightShapes(config);
    for (const name of Object.values(describeNetwork(config).embeddings.tables)) this.#denseShapes.delete(name);
  }

  async loadState(state: StateDict): Promise<void> {
    this.#state = cloneStateDict(state);
    this.#denseParameters = new Map(
      this.#denseShapes.keys().map((name) => [name, AdamParameter.fromState(this.#state, name)]),
    );
    this.#embeddings = new SparseEmbeddings(this.#state, this.#config);
    if (!this.#state.has(STATE_KEYS.stepCount)) this.#state.set(STATE_KEYS.stepCount, Float32Array.of(0));
  }

  /** The weights are in host memory already, so there is no upload to save. */
  cacheWeights(): void {}

  async copyWeights(): Promise<WeightsCopy> {
    return createHostCopy(this, await this.readWeights());
  }

  async roundWeights(): Promise<Map<string, Float16Array>> {
    const roundedWeights = new Map<string, Float16Array>();
    for (const [name, values] of omitOptimizerState(this.#state)) {
      const rounded = new Float16Array(new SharedArrayBuffer(values.byteLength / 2));
      rounded.set(values);
      values.set(rounded);
      roundedWeights.set(name, rounded);
    }
    return roundedWeights;
  }

  async readWeights(): Promise<StateDict> {
    return cloneStateDict(omitOptimizerState(this.#state));
  }

  async readState(): Promise<StateDict> {
    return cloneStateDict(this.#state);
  }

  async takeSnapshot(): Promise<{ state: Promise<StateDict> }> {
    const state: StateDict = new Map();
    for (const [key, values] of this.#state) {
      const createArray = () => new Float32Array(new SharedArrayBuffer(values.byteLength));
      const copy = this.#snapshotArrays.getOrInsertComputed(key, createArray);
      copy.set(values);
      state.set(key, copy);
    }
    return { state: Promise.resolve(state) };
  }

  async *train(steps: TrainingStep[], random: SeededRandom): AsyncGenerator<number> {
    for (const step of steps) {
      const { margins, denseGradients } = await this.#accumulateGradients(step, random);
      this.#updateWeights(denseGradients, step.learningRate);
      yield computeLoss(step, margins);
    }
  }

  async predict(sequences: TokenIds[]): Promise<number[]> {
    const probabilities: number[] = [];
    for (const microBatch of this.#splitBatch(sequences)) {
      const graph = await this.#getGraph(microBatch, false);
      const outputs = await graph.session.run(this.#createFeeds(microBatch, graph).feeds);
      probabilities.push(...computeMargins(outputs[graph.logitsOutput]!, microBatch.length).map(sigmoid));
    }
    return probabilities;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const { session } of this.#graphs.values()) await session.release();
  }

  async #getGraph(microBatch: TokenIds[], isTraining: boolean): Promise<CompiledGraph> {
    const queryChunkCount = getQueryChunkCount(this.#config, microBatch[0]!.length);
    const layout = { batchSize: queryChunkCount > 1 ? 1 : this.#batchSize, queryChunkCount, isTraining };
    const key = JSON.stringify(layout);
    const differentiableInputs = [INPUT_NAMES.embeddings, ...this.#denseShapes.keys()];
    const graph = this.#graphs.get(key) ?? (await compileGraph(this.#config, layout, differentiableInputs));
    this.#graphs.set(key, graph);
    return graph;
  }

  /** Runs the forward and backward passes of each micro-batch. The embeddings keep their own gradients. */
  async #accumulateGradients(
    step: TrainingStep,
    random: SeededRandom,
  ): Promise<{ margins: number[]; denseGradients: StateDict }> {
    const targets = buildTargets(step);
    const margins: number[] = [];
    const denseGradients: StateDict = new Map();
    for (const microBatch of this.#splitBatch(step.sequences)) {
      const graph = await this.#getGraph(microBatch, true);
      const { batchSize } = graph.layout;
      const { feeds, sequenceLengths } = this.#createFeeds(microBatch, graph);
      const sequenceOffset = margins.length;
      const paddedTargets = new Float32Array(2 * batchSize);
      paddedTargets.set(targets.subarray(2 * sequenceOffset, 2 * (sequenceOffset + microBatch.length)));
      feeds[INPUT_NAMES.targets] = new ort.Tensor(paddedTargets, [batchSize, 2]);
      for (const mask of graph.dropoutMasks) {
        const shape = mask.getShape(sequenceLengths);
        feeds[mask.name] = new ort.Tensor(
          this.#dropoutMaskPool.drawMask(mask.rate, countElements(shape), random),
          shape,
        );
      }
      const outputs = await graph.session.run(feeds);
      const getGradient = (input: string) => outputs[graph.gradientOutputs.get(input)!]!.data as Float32Array;
      this.#embeddings.backward(microBatch, getGradient(INPUT_NAMES.embeddings));
      for (const name of this.#denseParameters.keys()) {
        const accumulated = denseGradients.get(name);
        if (accumulated) addInPlace(accumulated, getGradient(name));
        else denseGradients.set(name, getGradient(name));
      }
      margins.push(...computeMargins(outputs[graph.logitsOutput]!, microBatch.length));
    }
    return { margins, denseGradients };
  }

  #updateWeights(denseGradients: StateDict, learningRate: number): void {
    let squaredNorm = this.#embeddings.computeSquaredGradientNorm();
    for (const gradient of denseGradients.values()) squaredNorm += sumSquares(gradient);
    const stepNumber = ++this.#state.get(STATE_KEYS.stepCount)![0]!;
    const factors = computeClippedStepFactors(stepNumber, learningRate, Math.sqrt(squaredNorm));
    this.#embeddings.update(factors);
    for (const [name, parameter] of this.#denseParameters) parameter.update(denseGradients.get(name)!, factors);
  }

  #splitBatch(sequences: TokenIds[]): TokenIds[][] {
    return splitIntoMicroBatches(sequences, (microBatch) => {
      const activationBytes = microBatch.reduce(
        (sum, { length }) => sum + estimateActivationBytes(this.#config, length),
        0,
      );
      const hasChunkedSequence = microBatch.some(({ length }) => getQueryChunkCount(this.#config, length) > 1);
      return !hasChunkedSequence && microBatch.length <= this.#batchSize && activationBytes <= this.#maxActivationBytes;
    });
  }

  /** Returns the inputs that training and inference share. `sequenceLengths` includes the dummy sequences. */
  #createFeeds(
    microBatch: TokenIds[],
    graph: CompiledGraph,
  ): { feeds: Record<string, Tensor>; sequenceLengths: number[] } {
    const sequences = Array.from({ length: graph.layout.batchSize }, (_, index) => microBatch[index] ?? DUMMY_SEQUENCE);
    const sequenceLengths = sequences.map(({ length }) => length);
    const embeddingsShape = [countTokens(sequences), this.#config.hidden_size];
    const feeds: Record<string, Tensor> = {
      [INPUT_NAMES.embeddings]: new ort.Tensor(this.#embeddings.forward(sequences), embeddingsShape),
    };
    for (const [name, computeInput] of graph.derivedInputs) {
      const { values, shape } = computeInput(sequenceLengths);
      feeds[name] = new ort.Tensor(values instanceof Float32Array ? "float32" : "int64", values, shape);
    }
    for (const [name, shape] of this.#denseShapes) feeds[name] = new ort.Tensor(this.#state.get(name)!, shape);
    return { feeds, sequenceLengths };
  }
}
