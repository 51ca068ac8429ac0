// The model library: the directory to which language models, encoders and CUDA packs are added.
import { existsSync, statSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getAppDataDirectory } from "../lib/paths.ts";
import { getChecksumFilePath, listModelFiles } from "./checksum.ts";
import { canRunCuda, type CudaDriver, type CudaPack, identifyCudaPack } from "./cuda-pack.ts";
import { DEFAULT_ENCODER_NAME } from "./model-sets.ts";
import { getCanonicalModelPath } from "./shards.ts";

export interface LibraryModel {
  name: string;
  path: string;
  kind: "language model" | "encoder" | "CUDA pack";
  bytes: number;
}

export interface InstalledCudaPack extends CudaPack {
  directory: string;
}

export function getLibraryDirectory(): string {
  return join(getAppDataDirectory(), "models");
}

/** Returns the total size of the model's files. A missing shard counts as empty. */
export async function getModelSizeBytes(modelPath: string): Promise<number> {
  let totalBytes = 0;
  for (const file of await listModelFiles(modelPath))
    totalBytes += statSync(join(dirname(modelPath), file), { throwIfNoEntry: false })?.size ?? 0;
  return totalBytes;
}

export async function detectModelKind(modelPath: string): Promise<LibraryModel["kind"]> {
  if (!(await stat(modelPath)).isDirectory()) return "language model";
  return identifyCudaPack(modelPath) ? "CUDA pack" : "encoder";
}

/** Returns the models that have a checksum file, by name. Adding a model writes that file last. */
export async function listLibraryModels(): Promise<LibraryModel[]> {
  const directory = getLibraryDirectory();
  const names = existsSync(directory) ? (await readdir(directory)).sort() : [];
  const models: LibraryModel[] = [];
  for (const name of names) {
    const path = join(directory, name);
    if (path !== getCanonicalModelPath(path) || !existsSync(getChecksumFilePath(path))) continue;
    models.push({ name, path, kind: await detectModelKind(path), bytes: await getModelSizeBytes(path) });
  }
  return models;
}

/** Returns the paper's encoder, if the library has it. No other is a default, as it can take days to train on a CPU. */
export async function findDefaultEncoder(): Promise<LibraryModel | undefined> {
  return (await listLibraryModels()).find(
    ({ name, kind }) => kind === "encoder" && name.includes(DEFAULT_ENCODER_NAME),
  );
}

/** Returns the newest CUDA pack in the library that `driver` can run, or else the oldest for this operating system. */
export async function findInstalledCudaPack(driver?: CudaDriver): Promise<InstalledCudaPack | undefined> {
  const packs = (await listLibraryModels())
    .flatMap(({ path }) => {
      const pack = identifyCudaPack(path);
      return pack?.platform === process.platform ? [{ ...pack, directory: path }] : [];
    })
    .sort((a, b) => b.cudaVersion - a.cudaVersion);
  return packs.find(({ cudaVersion }) => driver && canRunCuda(cudaVersion, driver)) ?? packs.at(-1);
}
