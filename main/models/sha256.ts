import { createHash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { stat } from "node:fs/promises";
import { defineWorkerModule, ThreadPool } from "../lib/thread-pool.ts";

const CHUNK_BYTES = 2 ** 22;
/** A smaller file takes less time to hash than a thread takes to start. */
const MIN_THREADED_BYTES = 2 ** 26;

function hashFileSync(path: string): string {
  const hash = createHash("sha256");
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  const descriptor = openSync(path, "r");
  try {
    for (let length; (length = readSync(descriptor, chunk)) > 0;) hash.update(chunk.subarray(0, length));
  } finally {
    closeSync(descriptor);
  }
  return hash.digest("hex");
}

const workerModule = defineWorkerModule(import.meta.filename, { hashFileSync });
export default workerModule;

/** Returns the file's SHA-256 in hexadecimal. A large file is hashed on another thread. */
export async function computeFileSha256(path: string): Promise<string> {
  const { size } = await stat(path);
  await using pool = new ThreadPool(workerModule, size < MIN_THREADED_BYTES ? 0 : 1);
  return await pool.run("hashFileSync", path);
}
