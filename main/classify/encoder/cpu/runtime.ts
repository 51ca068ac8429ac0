import type { InferenceSession } from "onnxruntime-node";
import { getThreadCount } from "../../../lib/thread-count.ts";

// This must be set before the library loads: some of its releases upload telemetry by default.
process.env.ORT_DISABLE_TELEMETRY = "1";
export const ort = await import("onnxruntime-node");

export function createSession(model: Uint8Array): Promise<InferenceSession> {
  return ort.InferenceSession.create(model, {
    executionProviders: ["cpu"],
    intraOpNumThreads: getThreadCount(),
    // Every batch has a different shape, so a memory pattern would never be reused.
    enableMemPattern: false,
    graphOptimizationLevel: "disabled",
    logSeverityLevel: 4,
  });
}
