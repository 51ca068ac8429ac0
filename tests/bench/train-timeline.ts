// Preloaded (--import) into the `train` command. In the job's worker it appends each backend call to the file named by TRIPTYCH_TIMELINE.
import { appendFileSync } from "node:fs";
import { isMainThread } from "node:worker_threads";
import type { TrainingBackend } from "../../main/classify/encoder/backend.ts";

/** One line of the timeline. Times are milliseconds since the Unix epoch. */
export interface TimelineEvent {
  phase:
    | "first step"
    | "steps"
    | "loadState"
    | "predict"
    | "readWeights"
    | "takeSnapshot"
    | "copyWeights"
    | "roundWeights";
  startMs: number;
  endMs: number;
}

const getTimeMs = () => performance.timeOrigin + performance.now();

function recordEvent(phase: TimelineEvent["phase"], startMs: number): void {
  const event: TimelineEvent = { phase, startMs, endMs: getTimeMs() };
  appendFileSync(process.env.TRIPTYCH_TIMELINE!, `${JSON.stringify(event)}\n`);
}

function instrumentBackend(prototype: TrainingBackend): void {
  for (const phase of ["loadState", "predict", "readWeights", "takeSnapshot", "copyWeights", "roundWeights"] as const) {
    const method = Reflect.get(prototype, phase);
    Reflect.set(prototype, phase, async function (this: TrainingBackend, ...args: unknown[]) {
      const startMs = getTimeMs();
      const result: unknown = await Reflect.apply(method, this, args);
      recordEvent(phase, startMs);
      return result;
    });
  }
  const train = Reflect.get(prototype, "train");
  const warmBackends = new WeakSet<TrainingBackend>();
  prototype.train = async function* (steps, random) {
    let startMs = getTimeMs();
    for await (const loss of train.call(this, steps, random)) {
      if (!warmBackends.has(this)) {
        // A backend's first step compiles its kernels, so it counts as outside the steps. So does a self-test, which has one.
        warmBackends.add(this);
        recordEvent("first step", startMs);
        startMs = getTimeMs();
      }
      yield loss;
    }
    recordEvent("steps", startMs);
  };
}

if (isMainThread && process.argv[1]?.includes("job-worker") && process.argv[2] === "train") {
  instrumentBackend((await import("../../main/classify/encoder/cpu/cpu-backend.ts")).CpuBackend.prototype);
  instrumentBackend((await import("../../main/classify/encoder/gpu/gpu-backend.ts")).GpuBackend.prototype);
}
