import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { onTestFinished } from "vitest";
import { Study } from "../../main/storage/study.ts";

/** The directory is removed when the test ends. Its name has a space and an accent, as a user's path can. */
export function createTempDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), "triptych é "));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export type FileTree = Record<string, string | Uint8Array | object[]>;

/** Writes `files` into a new temporary directory and returns its path. An array of objects is written as CSV. */
export function writeTempFiles(files: FileTree, directoryName = "extract"): string {
  const directory = join(createTempDirectory(), directoryName);
  for (const [relativePath, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, relativePath)), { recursive: true });
    writeFileSync(
      join(directory, relativePath),
      Array.isArray(content) ? stringify(content, { header: true }) : content,
    );
  }
  return directory;
}

/** Returns a study with a random key and no key file, which avoids the cost of scrypt in each test. */
export function createEmptyStudy(): Study {
  const study = new Study(createTempDirectory(), randomBytes(32));
  onTestFinished(() => study[Symbol.dispose]());
  return study;
}
