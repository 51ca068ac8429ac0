import { readFile, stat } from "node:fs/promises";
import { UserError } from "../lib/errors.ts";

/** By the Git LFS specification, a pointer file is smaller than this. */
const POINTER_LIMIT_BYTES = 1024;

/** Throws if `path` is the pointer file that a clone without Git LFS has instead of a large file. */
export async function assertNotLfsPointer(path: string): Promise<void> {
  if ((await stat(path)).size >= POINTER_LIMIT_BYTES) return;
  if ((await readFile(path, "latin1")).startsWith("version https://git-lfs")) {
    throw new UserError(
      "invalid_input",
      `${path} is a Git LFS pointer, not the file itself. Download the file, or run "git lfs pull", and copy it again.`,
    );
  }
}
