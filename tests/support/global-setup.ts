import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Creates the directory in which all tests of one run share the built renderer, and returns its teardown. */
export default function createRunDirectory(): () => void {
  const directory = mkdtempSync(join(tmpdir(), "triptych-tests-"));
  process.env.TRIPTYCH_TEST_RUN_DIRECTORY = directory;
  return () => rmSync(directory, { recursive: true });
}
