// Each check exercises the real component. Native libraries are imported on demand, so that each check loads only its own.
import { mkdtempSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { ensureDirectory } from "../../lib/file-system.ts";
import { formatBytes, formatCount } from "../../lib/format.ts";
import { verifyModelChecksum } from "../../models/checksum.ts";
import { Study } from "../../storage/study.ts";

export interface CheckOutcome {
  state: "ok" | "warning" | "failed";
  text: string;
}

/** Enough for the paper's grid of models at one site, with its checkpoints. */
const RECOMMENDED_FREE_BYTES = 10e9;
const NO_GPU_TEXT = "No GPU was found, so this runs on the CPU, slowly. If there is a GPU, install its driver.";

async function checkDisk(directory: string): Promise<CheckOutcome> {
  ensureDirectory(directory);
  const tempDirectory = mkdtempSync(join(directory, "doctor-"));
  try {
    Study.create(tempDirectory, "disk check")[Symbol.dispose]();
  } finally {
    rmSync(tempDirectory, { recursive: true });
  }
  const { bavail, bsize } = statfsSync(directory);
  const freeBytes = bavail * bsize;
  const text = `An encrypted study can be written, and ${formatBytes(freeBytes)} is free.`;
  if (freeBytes >= RECOMMENDED_FREE_BYTES) return { state: "ok", text };
  return { state: "warning", text: `${text} Free ${formatBytes(RECOMMENDED_FREE_BYTES)} before you fine-tune.` };
}

async function checkLlamaRuntime(): Promise<CheckOutcome> {
  const { openRuntime } = await import("../../models/llama/runtime.ts");
  const { inspectCudaSetup } = await import("./cuda-setup.ts");
  const runtime = await openRuntime();
  const { advice } = await inspectCudaSetup(runtime);
  if (!runtime.gpu) return { state: "warning", text: `llama.cpp loads. ${NO_GPU_TEXT} ${advice}` };
  const { free, total } = runtime.gpu.getMemory();
  return {
    state: "ok",
    text: `llama.cpp loads on ${runtime.device}, with ${formatBytes(free)} of ${formatBytes(total)} free. ${advice}`,
  };
}

async function checkTrainingDevice(): Promise<CheckOutcome> {
  const { selectDevice } = await import("../../classify/encoder/devices.ts");
  const { runProbeStep } = await import("../../classify/encoder/self-test.ts");
  const device = await selectDevice("auto");
  await runProbeStep(device);
  if (device.isGpu) {
    const text = `A training step on ${device.name} agrees with the CPU's. ${device.backendDescription}`;
    return { state: device.isDegraded ? "warning" : "ok", text };
  }
  const text = `A training step runs on ${device.name}.`;
  return { state: "warning", text: device.name === "CPU" ? `${text} ${NO_GPU_TEXT}` : text };
}

async function checkLanguageModel(path: string): Promise<CheckOutcome> {
  const { loadLanguageModel } = await import("../../summarize/llm/language-model.ts");
  // Loading includes a short generation.
  await using model = await loadLanguageModel(path);
  await model.verified;
  return {
    state: "ok",
    text: `It matches its checksum, and runs on ${model.device} with a context of ${formatCount(model.maxSequenceLength, "token")}.`,
  };
}

async function checkSummarizingSpeed(path: string): Promise<CheckOutcome> {
  const { runSpeedTest } = await import("./speed-test.ts");
  return { state: "ok", text: await runSpeedTest(path) };
}

async function checkCudaPack(path: string): Promise<CheckOutcome> {
  await verifyModelChecksum(path);
  return { state: "ok", text: "Its libraries are those that NVIDIA published." };
}

async function checkEncoder(path: string): Promise<CheckOutcome> {
  const { verifyModel } = await import("../../models/verify-model.ts");
  await verifyModel(path);
  const { measureThroughput } = await import("../../classify/encoder/throughput.ts");
  const { device, tokensPerSecond } = await measureThroughput({ path, device: "auto" });
  return {
    state: "ok",
    text: `It matches its checksum, and trains on ${device} at ${formatCount(Math.round(tokensPerSecond), "token")} per second.`,
  };
}

/** Each kind of library model has a check with the name of that kind. A check that fails throws. */
export const DOCTOR_CHECKS = {
  disk: checkDisk,
  summarizing: checkLlamaRuntime,
  training: checkTrainingDevice,
  "language model": checkLanguageModel,
  speed: checkSummarizingSpeed,
  "CUDA pack": checkCudaPack,
  encoder: checkEncoder,
} satisfies Record<string, (path: string) => Promise<CheckOutcome>>;
export type DoctorCheckName = keyof typeof DOCTOR_CHECKS;
