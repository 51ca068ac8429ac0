// Preloaded into worker processes through NODE_OPTIONS. It kills the worker where a native library would crash.
import { appendFileSync } from "node:fs";
import { z } from "zod";
import { workerEvents } from "../../main/lib/worker-events.ts";
import { CUDA_DISABLED_VARIABLE } from "../../main/models/llama/gpu-device.ts";

const InjectedFaults = z.object({
  /** Crash when the language model's tokenizer gets a text with this word. */
  tokenizerWord: z.string().optional(),
  /** Crash when a classifier gets a note with this word. */
  classifierWord: z.string().optional(),
  /** Report CUDA as the backend and crash, unless CUDA is disabled. */
  cuda: z.boolean().optional(),
  /** The path of a file that gets one line for each note whose summaries the `score` job saves. */
  summaryLog: z.string().optional(),
});
export type InjectedFaults = z.infer<typeof InjectedFaults>;

function killSelf(): void {
  process.kill(process.pid, "SIGKILL");
}

// Only a worker has an IPC channel.
if (process.send) {
  const faults = InjectedFaults.parse(JSON.parse(process.env.TRIPTYCH_TEST_FAULTS!));
  const { LlamaModel } = await import("node-llama-cpp");
  const originalTokenize = Reflect.get(LlamaModel.prototype, "tokenize") as (...args: unknown[]) => unknown;
  Reflect.set(LlamaModel.prototype, "tokenize", function (this: unknown, text: string, ...rest: unknown[]) {
    if (faults.tokenizerWord && text.includes(faults.tokenizerWord)) killSelf();
    return originalTokenize.call(this, text, ...rest);
  });

  const { BatchSummaryCheckpoint } = await import("../../main/deployment/scoring/summary-checkpoint.ts");
  const originalSave = Reflect.get(BatchSummaryCheckpoint.prototype, "save") as (...args: unknown[]) => void;
  BatchSummaryCheckpoint.prototype.save = function (finishedBodyIds, inFlight) {
    originalSave.call(this, finishedBodyIds, inFlight);
    if (faults.summaryLog) appendFileSync(faults.summaryLog, "finished\n".repeat(finishedBodyIds.length));
  };

  const { ScorerCache } = await import("../../main/classify/scorer-cache.ts");
  const originalGetScorer = Reflect.get(ScorerCache.prototype, "getScorer");
  ScorerCache.prototype.getScorer = async function (model) {
    const scorer = await originalGetScorer.call(this, model);
    return {
      ...scorer,
      score(notes) {
        const crashWord = faults.classifierWord;
        if (crashWord && notes.some(({ getText }) => getText("full").includes(crashWord))) killSelf();
        return scorer.score(notes);
      },
    };
  };

  workerEvents.on("event", (event) => {
    if (event.kind !== "backend" || event.backend === null) return;
    if (faults.cuda && !process.env[CUDA_DISABLED_VARIABLE])
      // The microtask runs after the real event has been forwarded.
      queueMicrotask(() => process.send!({ event: { kind: "backend", backend: "cuda" } }, killSelf));
  });
}
