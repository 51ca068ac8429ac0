import type { EncoderConfig } from "../../models/encoders/config.ts";
import type { StateDict, TrainingBackend } from "./backend.ts";
import type { TrainingDevice } from "./devices.ts";

/** Keeps one backend across an encoder's runs, so that its buffers, compiled graphs and pretrained weights are set up once. */
export class BackendCache {
  readonly #createBackend: (maxLength: number) => Promise<TrainingBackend>;
  #cached: { backend: TrainingBackend; maxLength: number } | undefined;

  constructor(device: TrainingDevice, config: EncoderConfig, batchSize: number, pretrainedWeights: StateDict) {
    this.#createBackend = async (maxLength) => {
      const backend = await device.createBackend(config, { batchSize, maxLength, isTraining: true });
      backend.cacheWeights(pretrainedWeights);
      return backend;
    };
  }

  /** Returns a backend for sequences of up to `maxLength` tokens. The caller must load its state, and must not dispose of it. */
  async getBackend(maxLength: number): Promise<TrainingBackend> {
    if (!this.#cached || this.#cached.maxLength < maxLength) {
      await this.releaseBackend();
      this.#cached = { backend: await this.#createBackend(maxLength), maxLength };
    }
    return this.#cached.backend;
  }

  async releaseBackend(): Promise<void> {
    const backend = this.#cached?.backend;
    this.#cached = undefined;
    await backend?.[Symbol.asyncDispose]();
  }
}
