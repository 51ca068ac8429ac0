import type { EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import { getFamily } from "./families.ts";
import { type LoadedModel, loadModel, type ModelRecord } from "./model.ts";
import type { Scorer } from "./scorer.ts";

/** The scorer's native resources are added to `resources`. */
async function createScorer(model: LoadedModel, resources: AsyncDisposableStack): Promise<Scorer> {
  const baseScorers: Scorer[] = [];
  for (const baseModel of model.baseModels) baseScorers.push(await createScorer(baseModel, resources));
  return await getFamily(model.spec).load!(model, baseScorers, resources);
}

/** Loads each model once, and releases all of them on disposal. */
export class ScorerCache implements AsyncDisposable {
  readonly #fileStore: EncryptedFileStore;
  readonly #scorers = new Map<string, Promise<Scorer>>();
  readonly #resources = new AsyncDisposableStack();

  constructor(fileStore: EncryptedFileStore) {
    this.#fileStore = fileStore;
  }

  getScorer(model: ModelRecord): Promise<Scorer> {
    // An encoder's votes share one state file.
    const key = `${model.stateFile} ${model.spec.input}`;
    return this.#scorers.getOrInsertComputed(key, () =>
      createScorer(loadModel(this.#fileStore, model), this.#resources),
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#resources.disposeAsync();
  }
}
