// The peer of the `summarize` benchmark: llama-server in each configuration that could be its fastest.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { availableParallelism } from "node:os";
import { text as readText } from "node:stream/consumers";
import type { Token } from "node-llama-cpp";
import { roundUpToKvBlock } from "../../main/models/llama/kv-cache.ts";
import { PER_SEQUENCE_KV, UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { getKvCacheSizeRange } from "../../main/summarize/llm/generate.ts";
import type { LanguageModel } from "../../main/summarize/llm/language-model.ts";
import { startLlamaServer } from "../support/llama-server.ts";
import { measureSeconds } from "./measure.ts";

export interface LlamaServerConfig {
  /** The name that `--peers` takes. */
  name: string;
  slotCount: number;
  /** KV cells of all slots together. */
  cellCount: number;
  flags: string;
}

/** The same lookup length and draft length as Triptych's. */
const NGRAM_FLAGS = "--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 3";
const QUANTIZED_FLAGS = "-ctk q8_0 -ctv q8_0";

const countCells = (prompts: Token[][], maxTokens: number) =>
  roundUpToKvBlock(Math.max(...prompts.map(({ length }) => length)) + maxTokens + UNIFIED_KV.maxDraftTokens + 1);

/** Sizes each configuration to the memory that Triptych itself may use. */
export async function listServerConfigs(model: LanguageModel, notes: Token[][][], maxTokens: number) {
  const slotCells = countCells(notes.flat(), maxTokens);
  const maxSlotCount = Math.min(PER_SEQUENCE_KV.maxRunningRequests, notes.length);
  const configs: LlamaServerConfig[] = [];
  for (const isQuantizedKv of model.usesGpu ? [false, true] : [false]) {
    const suffix = isQuantizedKv ? "-q8" : "";
    const kvFlags = isQuantizedKv ? QUANTIZED_FLAGS : "";
    const findLargestShape = async (isUnifiedKv: boolean) => {
      const sizeRange = getKvCacheSizeRange(
        { ...PER_SEQUENCE_KV, isUnifiedKv, isQuantizedKv, maxRunningRequests: maxSlotCount },
        slotCells,
        1,
      );
      return sizeRange.getShape(await model.memoryPlanner.findMaxCacheSize(sizeRange));
    };
    const { sequenceCount } = await findLargestShape(false);
    const { cellCount } = await findLargestShape(true);
    const buildPerSlotConfig = (name: string, slotCount: number, flags = "") => ({
      name: name + suffix,
      slotCount,
      cellCount: slotCount * slotCells,
      flags: `-no-kvu ${kvFlags} ${flags}`,
    });
    const buildUnifiedConfig = (name: string, flags = "") => ({
      name: name + suffix,
      slotCount: maxSlotCount,
      cellCount,
      flags: `-kvu ${kvFlags} ${flags}`,
    });
    configs.push(
      buildPerSlotConfig("server-slots", sequenceCount),
      buildPerSlotConfig("server-half-slots", Math.ceil(sequenceCount / 2)),
      buildPerSlotConfig("server-slots-ngram", sequenceCount, NGRAM_FLAGS),
      buildUnifiedConfig("server-unified"),
      buildUnifiedConfig("server-unified-ngram", NGRAM_FLAGS),
    );
  }
  return configs;
}

/** Returns the number of generated tokens. */
async function requestCompletion(url: string, slotId: number, prompt: Token[], maxTokens: number): Promise<number> {
  const sampling = { temperature: 0, samplers: ["top_k"], top_k: 1 };
  const body = { prompt, id_slot: slotId, n_predict: maxTokens, cache_prompt: true, stream: true, ...sampling };
  // `fetch` times out after five minutes, which a CPU can need for the first prompts.
  const httpRequest = request(`${url}/completion`, { method: "POST", agent: false }).end(JSON.stringify(body));
  const [response] = (await once(httpRequest, "response")) as [IncomingMessage];
  const events = await readText(response);
  if (response.statusCode !== 200 || events.includes('"error":'))
    throw new Error(`llama-server returned HTTP ${response.statusCode}: ${events.slice(-300)}`);
  return Number([...events.matchAll(/"tokens_predicted":(\d+)/g)].at(-1)![1]);
}

/**
 * Pins each note to a slot, so that its prompts reuse one prefill. Admits the longest note whose cells are free, as
 * llama-server fails the requests that overflow a unified cache. Returns the number of generated tokens.
 */
async function completeNotes(url: string, config: LlamaServerConfig, notes: Token[][][], maxTokens: number) {
  const waiting = notes.toSorted((a, b) => b[0]!.length - a[0]!.length);
  const freeSlotIds = Array.from({ length: config.slotCount }, (_, slotId) => slotId);
  const running = new Set<Promise<void>>();
  let freeCells = config.cellCount;
  let tokenCount = 0;
  const completeNote = async (prompts: Token[][], slotId: number) => {
    freeCells -= countCells(prompts, maxTokens);
    for (const prompt of prompts) {
      const completionTokenCount = await requestCompletion(url, slotId, prompt, maxTokens);
      tokenCount += completionTokenCount;
    }
    freeCells += countCells(prompts, maxTokens);
    freeSlotIds.unshift(slotId);
  };
  while (waiting.length > 0) {
    const index = waiting.findIndex((prompts) => countCells(prompts, maxTokens) <= freeCells);
    if (index < 0 || freeSlotIds.length === 0) {
      await Promise.race(running);
      continue;
    }
    const task = completeNote(waiting.splice(index, 1)[0]!, freeSlotIds.shift()!).then(() => void running.delete(task));
    running.add(task);
  }
  await Promise.all(running);
  return tokenCount;
}

export async function timeLlamaServer(
  modelPath: string,
  config: LlamaServerConfig,
  notes: Token[][][],
  maxTokens: number,
) {
  const flags = `-np ${config.slotCount} -c ${config.cellCount} -b 2048 -ub 1024 -fa on -ngl 99 --cache-ram 0 ${config.flags}`;
  const startMs = performance.now();
  using server = await startLlamaServer(process.env.TRIPTYCH_LLAMA_SERVER ?? "llama-server", [
    "-m",
    modelPath,
    "-t",
    process.env.TRIPTYCH_THREADS ?? availableParallelism(),
    ...flags.trim().split(/ +/),
  ]);
  const loadSeconds = (performance.now() - startMs) / 1000;
  let tokenCount = 0;
  const runSeconds = await measureSeconds(
    async () => (tokenCount = await completeNotes(server.url, config, notes, maxTokens)),
  );
  return { loadSeconds, runSeconds, tokenCount };
}
