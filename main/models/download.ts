// HTTP requests for `models fetch`: errors that name their cause, and downloads that resume.
import { createWriteStream, statfsSync } from "node:fs";
import { open, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { getErrorCode, UserError } from "../lib/errors.ts";
import { formatBytes } from "../lib/format.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { getFileSize } from "../storage/study-directory.ts";

const ACCESS_DENIED_STATUSES = [401, 403, 404];
const PARTIAL_CONTENT_STATUS = 206;
const RANGE_NOT_SATISFIABLE_STATUS = 416;
export const FAT32_MAX_FILE_BYTES = 2 ** 32 - 1;
/** Linux's `f_type` of exFAT, which has no such limit and would take minutes to extend a file. */
const EXFAT_TYPE = 0x2011bab0;

/** The hub is reachable, but denies access to the model or does not have it. */
export class HubAccessError extends UserError {}

/** `fetch` wraps the cause in one or two errors that say only that it failed. */
function findRootCause(error: unknown): unknown {
  if (error instanceof AggregateError) return findRootCause(error.errors[0]);
  return error instanceof Error && error.cause instanceof Error ? findRootCause(error.cause) : error;
}

/** The message is safe to show, because these requests carry no patient data. */
function formatCause(error: unknown): string {
  const cause = findRootCause(error);
  return cause instanceof Error ? cause.message : String(cause);
}

function createConnectionError(url: string, error: unknown): UserError {
  const remediation = /CERT|SIGNATURE|ISSUER/.test(getErrorCode(findRootCause(error)) ?? "")
    ? "If your site inspects HTTPS, set NODE_EXTRA_CA_CERTS to the PEM file of its certificate authority."
    : "If your site uses a proxy, check that HTTPS_PROXY is http://HOST:PORT, with USER:PASSWORD@ before the host if it needs a login. " +
      "Otherwise run this command on a connected machine, and copy the output folder.";
  return new UserError("unavailable", `${new URL(url).host} cannot be reached: ${formatCause(error)}. ${remediation}`);
}

/** `sourceName` is the repository or the pack, for error messages. */
export async function sendRequest(url: string, sourceName: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, init).catch((error: unknown) => {
    throw createConnectionError(url, error);
  });
  if (response.status < 400 || response.status === RANGE_NOT_SATISFIABLE_STATUS) return response;
  if (ACCESS_DENIED_STATUSES.includes(response.status)) {
    throw new HubAccessError(
      "permission_denied",
      `The hub refused ${sourceName} (HTTP ${response.status} for ${basename(url)}).`,
    );
  }
  throw new UserError("unavailable", `The hub returned HTTP ${response.status} for ${sourceName}. Try again later.`);
}

/** Node cannot name a file system on Windows, so this extends an empty file to `byteCount`, which writes no data. */
export async function canHoldFile(directory: string, byteCount: number): Promise<boolean> {
  if (statfsSync(directory).type === EXFAT_TYPE) return true;
  const probePath = join(directory, "size-probe");
  try {
    await using probe = await open(probePath, "w");
    return await probe.truncate(byteCount).then(
      () => true,
      () => false,
    );
  } finally {
    await rm(probePath, { force: true });
  }
}

/** Appends the rest of the file to `path`, or replaces it if the server ignores the range. Returns a network error, if any. */
async function transferRemainder(url: string, sourceName: string, path: string, progress: ProgressReporter) {
  const offset = getFileSize(path);
  const headers = { "accept-encoding": "identity", ...(offset > 0 && { range: `bytes=${offset}-` }) };
  const response = await sendRequest(url, sourceName, { headers });
  if (response.status === RANGE_NOT_SATISFIABLE_STATUS) return response.body?.cancel();
  const isResumed = response.status === PARTIAL_CONTENT_STATUS;
  const byteCount = Number(response.headers.get("content-length"));
  progress.startPhase(`${isResumed ? "Resuming" : "Fetching"} ${sourceName}`, byteCount);
  let networkError: unknown;
  // Ending the stream normally keeps every byte that has arrived.
  async function* readChunks() {
    try {
      yield* progress.trackBytes(response.body!, `${basename(path)}, ${formatBytes(byteCount)}`);
    } catch (error) {
      networkError = error;
    }
  }
  await pipeline(readChunks, createWriteStream(path, { flags: isResumed ? "a" : "w" }));
  return networkError;
}

/**
 * Downloads `url` to `path`, continuing after any bytes that are there, and reconnects for as long as the file grows.
 * The caller must verify the result, because those bytes may be of another version.
 */
export async function downloadFile(url: string, sourceName: string, path: string, progress: ProgressReporter) {
  for (;;) {
    const previousSize = getFileSize(path);
    const networkError = await transferRemainder(url, sourceName, path, progress);
    if (networkError === undefined) return;
    if (getFileSize(path) > previousSize) continue;
    throw new UserError(
      "unavailable",
      `The download of ${basename(path)} from ${sourceName} was interrupted: ${formatCause(networkError)}. Run the command again to resume it.`,
    );
  }
}
