import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import Papa from "papaparse";
import type { TestContext } from "vitest";
import { MODEL_SETS } from "../../main/models/model-sets.ts";

export const PROJECT_ROOT = resolve(import.meta.dirname, "../..");

type SkipFunction = TestContext["skip"];

/** Skips the test, or fails it under .ci/run, which must provide every prerequisite. */
export function skipOrFail(skip: SkipFunction, reason: string): never {
  if (process.env.TRIPTYCH_NO_SKIPS) throw new Error(`A test prerequisite is missing in CI: ${reason}`);
  return skip(reason);
}

export function requireSharedPath(skip: SkipFunction, path: string): string {
  const absolutePath = resolve(PROJECT_ROOT, "../shared", path);
  return existsSync(absolutePath) ? absolutePath : skipOrFail(skip, `../shared/${path} is missing`);
}

export function requireSmallModel(skip: SkipFunction, kind: "summarizer" | "encoder"): string {
  const { name, repository } = MODEL_SETS.small[kind === "summarizer" ? 0 : 1];
  const path = join(PROJECT_ROOT, "models", name);
  if (existsSync(path)) return path;
  if (process.env.TRIPTYCH_HUB_REFUSALS?.includes(repository))
    return skip(`the model hub denied access to ${repository}`);
  return skipOrFail(skip, `${name} is missing; run: npm run -s triptych -- models fetch small --out models`);
}

export function parseCsv(text: string): Record<string, string>[] {
  return Papa.parse<Record<string, string>>(text, { header: true, skipEmptyLines: true, delimiter: "," }).data;
}

export function readCsv(path: string): Record<string, string>[] {
  return parseCsv(readFileSync(path, "utf8"));
}
