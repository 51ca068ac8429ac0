import type { Dataset, Example } from "../../main/classify/dataset.ts";
import { CountMatrixCache } from "../../main/classify/linear/count-matrix-cache.ts";
import linearWorker from "../../main/classify/linear/linear-worker.ts";
import { ThreadPool } from "../../main/lib/thread-pool.ts";

export const ignoreProgress = async () => {};

/** Returns a dataset whose examples have only texts. Each entry of `notes` maps an input to its text. */
export function createTextDataset(notes: Record<string, string>[]): Dataset {
  return { site: "", examples: notes.map((texts) => ({ getText: (input: string) => texts[input]! }) as Example) };
}

export function buildCountMatrix(texts: string[]) {
  return new CountMatrixCache(new ThreadPool(linearWorker, 0), []).getCounts(
    createTextDataset(texts.map((full) => ({ full }))),
    "full",
    ignoreProgress,
  );
}

/** Assigns the first `foldRowCount` rows to folds in turn. The others are test rows. */
export function assignRoundRobinFolds(labels: number[], foldRowCount = labels.length) {
  return {
    labels: Uint8Array.from(labels),
    folds: Int8Array.from(labels, (_, row) => (row < foldRowCount ? row % 5 : -1)),
  };
}
