// Compares real checkpoints with Hugging Face, on every available device. It needs Python and access to the model hub.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { CPU_DEVICE, createGpuDevice, createGpuSettings } from "../../main/classify/encoder/devices.ts";
import { openGpu } from "../../main/classify/encoder/gpu/device.ts";
import { measureParity } from "../support/parity.ts";
import { type Benchmark, runPeerScript } from "./measure.ts";

const DEFAULT_MODELS = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "answerdotai/ModernBERT-base"];

const bench: Benchmark = async (directory, flags) => {
  const gpu = await openGpu();
  for (const name of flags.encoder ? [flags.encoder] : DEFAULT_MODELS) {
    const path = join(directory, name);
    const { weights } = runPeerScript<{ weights: string }>("../../fixtures/make/encoders.py", path, name);
    console.log(name, "from pytorch_model.bin on CPU", await measureParity(path, CPU_DEVICE));
    copyFileSync(weights, join(path, "model.safetensors"));
    for (const device of [
      CPU_DEVICE,
      ...(gpu?.variants.map((variant) => createGpuDevice(gpu, createGpuSettings(gpu, variant))) ?? []),
    ]) {
      console.log(
        name,
        `from safetensors on ${device.name}`,
        await measureParity(path, device).catch((error: Error) => error.message.split("\n")[0]),
      );
    }
  }
};
export default bench;
