import { EventEmitter } from "node:events";

/** What the parent must know of a worker before it crashes, to decide how to restart it. */
export type WorkerEvent =
  /** llama.cpp is starting or running on this backend; null once it is unloaded. */
  | { kind: "backend"; backend: "cuda" | "vulkan" | "metal" | "cpu" | null }
  /** The last crashes were traced to one note, which is now skipped. */
  | { kind: "noteIsolated" };

/** In a worker process, each event is forwarded to the parent. Elsewhere there is no listener. */
export const workerEvents = new EventEmitter<{ event: [WorkerEvent] }>();
