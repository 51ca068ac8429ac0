// Fixtures that earlier releases saved, in ../shared/released.
import { chmodSync, cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, type TestContext } from "vitest";
import { requireSharedPath } from "./prerequisites.ts";
import { createTempDirectory } from "./temp-files.ts";

export const RELEASED_STUDY_PASSPHRASE = "the released study passphrase";

/** Returns a writable copy of the fixtures of the release at `commit`. */
export function copyReleasedFixtures(skip: TestContext["skip"], commit: string): string {
  const directory = createTempDirectory();
  cpSync(requireSharedPath(skip, `released/${commit}`), directory, { recursive: true, filter: () => true });
  for (const name of readdirSync(directory, { recursive: true, encoding: "utf8" }))
    chmodSync(join(directory, name), 0o700);
  return directory;
}

export function readGzippedJson(path: string): object {
  return JSON.parse(gunzipSync(readFileSync(path)).toString()) as object;
}

/** Replaces each number by a matcher that allows for rounding. */
export function readJsonWithTolerance(path: string): object {
  return JSON.parse(readFileSync(path, "utf8"), (_, value: unknown) =>
    typeof value === "number" ? (expect.closeTo(value, 6) as number) : value,
  ) as object;
}
