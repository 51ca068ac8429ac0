import { freemem } from "node:os";
import { basename } from "node:path";
import type { LlamaModel, Token } from "node-llama-cpp";
import { hashJson } from "../../lib/hash.ts";
import { startVerification } from "../../models/background-verification.ts";
import { validateGguf } from "../../models/gguf.ts";
import { LLAMA_CPP_RELEASE } from "../../models/llama/ffi.ts";
import { createMemoryEstimator } from "../../models/llama/memory-estimator.ts";
import {
  createModelLoadError,
  MemoryPlanner,
  type ModelHost,
  RESERVED_KV_CELLS,
} from "../../models/llama/memory-planner.ts";
import { type LlamaRuntime, openRuntime } from "../../models/llama/runtime.ts";
import { getCanonicalModelPath } from "../../models/shards.ts";
import { buildEmptyReasoningBlock, REASONING_PROBE_PROMPT } from "../reasoning.ts";
import { PER_SEQUENCE_KV } from "./batching-config.ts";
import { createChatTokenizer } from "./chat-format.ts";
import { generateCompletions, type InferenceEngine } from "./generate.ts";

/** Enough output for any marker that opens a reasoning block. */
const PROBE_MAX_TOKENS = 8;

export interface LanguageModel extends InferenceEngine, AsyncDisposable {
  name: string;
  /** The expected checksum, until `verified` resolves. */
  checksum: string;
  verified: Promise<void>;
  /** A label for reports. It gives the number of offloaded layers, unless that is all of them. */
  device: string;
  usesGpu: boolean;
  /** Identifies all that the speed depends on: the weights, the device, the memory limit, the threads and llama.cpp. */
  environmentHash: string;
  /** Loaded with the vocabulary only. `memoryPlanner` owns the weights. */
  tokenizer: LlamaModel;
  /** Returns the chat prompt for one user message. */
  tokenizeChat: (message: string) => Token[];
}

/**
 * Returns the assistant prefill that disables reasoning: an empty reasoning block if the model starts one in its reply
 * to a probe, which its chat template does not reveal, and else "".
 */
async function detectAssistantPrefill(tokenizer: LlamaModel, engine: InferenceEngine): Promise<string> {
  const request = { prompts: [createChatTokenizer(tokenizer)(REASONING_PROBE_PROMPT)], maxTokens: PROBE_MAX_TOKENS };
  const workload = { requests: [{ characterCount: 1, tokenize: () => request }], maxPromptsPerRequest: 1 };
  const results = await Array.fromAsync(generateCompletions(engine, PER_SEQUENCE_KV, workload));
  const [completion] = results.flatMap(([, completions]) => completions ?? []);
  return buildEmptyReasoningBlock(tokenizer.detokenize(completion?.outputTokens ?? [], true));
}

/** Loads the weights onto the device, and registers them with `resources`. */
async function loadEngine(path: string, runtime: LlamaRuntime, crashCount: number, resources: AsyncDisposableStack) {
  const { llama, bindings, gpu, maxMemoryBytes } = runtime;
  const tokenizer = await llama
    .loadModel({ modelPath: path, vocabOnly: true, gpuLayers: 0 })
    .catch(() => Promise.reject(createModelLoadError(path)));
  const host: ModelHost = {
    ...createMemoryEstimator(tokenizer.fileInsights, gpu !== undefined),
    gpu,
    maxMemoryBytes,
    getFreeSystemBytes: () => Math.min(freemem(), process.availableMemory()),
    loadWeights: (gpuLayerCount) => bindings.loadWeights(path, gpu, gpuLayerCount),
  };
  const memoryPlanner = resources.use(new MemoryPlanner(host, path, RESERVED_KV_CELLS * (1 + crashCount / 2)));
  await memoryPlanner.loadWeights();
  const engine: InferenceEngine = {
    memoryPlanner,
    maxSequenceLength: await memoryPlanner.findMaxSequenceLength(),
    isEndToken: (token) => tokenizer.isEogToken(token),
  };
  const tokenizeChat = createChatTokenizer(tokenizer, await detectAssistantPrefill(tokenizer, engine));
  const { gpuLayerCount } = memoryPlanner;
  const isPartlyOffloaded = gpu && gpuLayerCount < host.layerCount;
  const device = runtime.device + (isPartlyOffloaded ? `, ${gpuLayerCount} of ${host.layerCount} layers` : "");
  return { ...engine, tokenizer, tokenizeChat, device };
}

/**
 * Loads a GGUF model. The file is hashed in the background while the model loads and runs.
 * A higher `crashCount` reserves more GPU memory, in case a lack of it caused the crashes.
 */
export async function loadLanguageModel(modelPath: string, crashCount = 0): Promise<LanguageModel> {
  const path = getCanonicalModelPath(modelPath);
  const runtime = await openRuntime();
  await using resources = new AsyncDisposableStack();
  resources.use(runtime.llama);
  await validateGguf(modelPath, runtime.llama);
  const { expectedChecksum, verified } = await startVerification(path);
  resources.defer(() => verified.catch(() => {}));
  // A damaged file may be the cause of a crash or of a failure to load, and is then the error to report.
  if (crashCount > 0) await verified;
  const engine = await loadEngine(path, runtime, crashCount, resources).catch(async (error: unknown) => {
    await verified;
    throw error;
  });
  const checksum = await expectedChecksum;
  const { gpu, maxMemoryBytes, llama } = runtime;
  const ownedResources = resources.move();
  return {
    ...engine,
    name: basename(path),
    checksum,
    verified,
    usesGpu: gpu !== undefined,
    environmentHash: hashJson(checksum, engine.device, String(maxMemoryBytes), llama.maxThreads, LLAMA_CPP_RELEASE),
    [Symbol.asyncDispose]: () => ownedResources.disposeAsync(),
  };
}
