// With download.ts, the only code that downloads. It runs from the command line on a connected machine, and never opens a study.
import { createWriteStream, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import yauzl from "yauzl";
import { UserError } from "../lib/errors.ts";
import { ensureDirectory, renameWithRetry } from "../lib/file-system.ts";
import { formatBytes } from "../lib/format.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { getFileSize, requireDiskSpace } from "../storage/study-directory.ts";
import { getChecksumFilePath, verifyModelChecksum, writeChecksums } from "./checksum.ts";
import { convertSmolLm } from "./convert/smollm.ts";
import { type CudaPack, PACK_LICENCE_FILE } from "./cuda-pack.ts";
import { canHoldFile, downloadFile, FAT32_MAX_FILE_BYTES, sendRequest } from "./download.ts";
import type { ModelDownload } from "./model-sets.ts";
import { computeFileSha256 } from "./sha256.ts";

interface FetchObserver {
  progress: ProgressReporter;
  onWarning?: (message: string) => void;
}

export function getHubUrl(): string {
  return process.env.HF_ENDPOINT ?? "https://huggingface.co";
}

/** Throws if `path` cannot grow to `byteCount`. Warns of a file that fits here, but not on every drive. */
async function requireSpaceForFile(path: string, byteCount: number, { onWarning }: FetchObserver): Promise<void> {
  const directory = dirname(path);
  requireDiskSpace(directory, byteCount - getFileSize(path), basename(path));
  if (byteCount <= FAT32_MAX_FILE_BYTES) return;
  const problem = `${basename(path)} is ${formatBytes(byteCount)}, which is too large for a FAT32 drive`;
  // The probe needs as much free space as the file, and the first attempt at a partial file has passed it.
  if (getFileSize(path) === 0 && !(await canHoldFile(directory, byteCount))) {
    throw new UserError(
      "resource_exhausted",
      `${problem}, and the output folder's drive cannot hold it. Use a drive that is formatted as exFAT or NTFS (--out).`,
    );
  }
  onWarning?.(`${problem}. Carry it on a drive that is formatted as exFAT or NTFS.`);
}

/** Resumes an earlier download to `path`, if the hub reports a SHA-256 by which to verify the result. */
async function downloadHubFile(repository: string, file: string, path: string, observer: FetchObserver) {
  const url = `${getHubUrl()}/${repository}/resolve/main/${file}`;
  // The hub reports a large file's SHA-256 and size in the response that redirects to storage.
  const { headers, ok } = await sendRequest(url, repository, { method: "HEAD", redirect: "manual" });
  const expectedChecksum = /[0-9a-f]{64}/.exec(headers.get("x-linked-etag") ?? headers.get("etag") ?? "")?.[0];
  const byteCount = Number(headers.get("x-linked-size") ?? (ok ? headers.get("content-length") : 0));
  if (!expectedChecksum) await rm(path, { force: true });
  await requireSpaceForFile(path, byteCount, observer);
  const isComplete = byteCount > 0 && getFileSize(path) === byteCount;
  if (!isComplete) await downloadFile(url, repository, path, observer.progress);
  if (!expectedChecksum) return;
  observer.progress.startPhase(`Verifying ${file}`, 0);
  if ((await computeFileSha256(path)) === expectedChecksum) return;
  await rm(path);
  throw new UserError(
    "corrupt_data",
    `${file} from ${repository} arrived damaged: its SHA-256 is not ${expectedChecksum}. Run the command again.`,
  );
}

/**
 * Returns `modelPath`, after creating the model there unless it exists and matches its checksum file.
 * `assemble` builds the model inside a staging directory, and returns the path to move to `modelPath`.
 */
async function ensureModel(modelPath: string, assemble: (stagingDirectory: string) => Promise<string>) {
  if (existsSync(getChecksumFilePath(modelPath)) && (await verifyModelChecksum(modelPath).catch(() => false)))
    return modelPath;
  const stagingDirectory = join(dirname(modelPath), `.${basename(modelPath)}.partial`);
  const stagedPath = await assemble(stagingDirectory);
  await rm(modelPath, { recursive: true, force: true });
  renameWithRetry(stagedPath, modelPath);
  await rm(stagingDirectory, { recursive: true });
  await writeChecksums(modelPath);
  return modelPath;
}

/** Downloads a model into `outputDirectory`, and writes its checksum file. Returns the model's path. */
export function fetchModel(
  { name, repository, files, format }: ModelDownload,
  outputDirectory: string,
  progress: ProgressReporter,
  onWarning?: FetchObserver["onWarning"],
): Promise<string> {
  return ensureModel(join(outputDirectory, name), async (stagingDirectory) => {
    const repositoryDirectory = join(stagingDirectory, basename(repository));
    ensureDirectory(repositoryDirectory);
    for (const file of files)
      await downloadHubFile(repository, file, join(repositoryDirectory, file), { progress, onWarning });
    if (format === "directory") return repositoryDirectory;
    const ggufPath = join(repositoryDirectory, name);
    if (format === "smollm") {
      progress.startPhase(`Converting ${repository}`, 0);
      await convertSmolLm(repositoryDirectory, ggufPath);
    }
    return ggufPath;
  });
}

async function extractPackFiles(archivePath: string, { libraries }: CudaPack, packDirectory: string): Promise<void> {
  const archive = await yauzl.openPromise(archivePath, { lazyEntries: true });
  for await (const entry of archive.eachEntry()) {
    const file = basename(entry.fileName).replace(/^License\.txt$/, PACK_LICENCE_FILE);
    if (file === PACK_LICENCE_FILE || Object.hasOwn(libraries, file))
      await pipeline(await archive.openReadStreamPromise(entry), createWriteStream(join(packDirectory, file)));
  }
}

/** Downloads NVIDIA's libraries and licence into `outputDirectory`, and writes a checksum file. Returns the pack's path. */
export function fetchCudaPack(pack: CudaPack, outputDirectory: string, progress: ProgressReporter): Promise<string> {
  const { name, archiveUrls } = pack;
  return ensureModel(join(outputDirectory, name), async (stagingDirectory) => {
    const packDirectory = join(stagingDirectory, name);
    const getArchivePath = (url: string) => join(stagingDirectory, basename(url));
    ensureDirectory(packDirectory);
    for (const url of archiveUrls) await downloadFile(url, name, getArchivePath(url), progress);
    progress.startPhase(`Unpacking ${name}`, 0);
    try {
      for (const url of archiveUrls) await extractPackFiles(getArchivePath(url), pack, packDirectory);
      await verifyModelChecksum(packDirectory);
    } catch (error) {
      if (error instanceof Error && "syscall" in error) throw error;
      // The next attempt must not resume a damaged archive.
      await rm(stagingDirectory, { recursive: true, maxRetries: 3 });
      throw new UserError("corrupt_data", `${name} arrived damaged. Run the command again.`);
    }
    return packDirectory;
  });
}
