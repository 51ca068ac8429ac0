import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import stubborn from "stubborn-fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { writeNewOutputFile, writeOutputFiles } from "../../main/lib/output-files.ts";
import { listReplaceableReportFiles } from "../../main/report/report-directory.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";

/** A path that behaves as a drive's root does on Windows. */
const driveRoot = vi.hoisted(() => ({ path: "" }));
vi.mock(import("node:fs"), async (importOriginal) => {
  const fs = await importOriginal();
  const mkdirSync = (...args: Parameters<typeof fs.mkdirSync>) => {
    if (args[0] === driveRoot.path) throw Object.assign(new Error("EPERM"), { code: "EPERM" });
    return fs.mkdirSync(...args);
  };
  return { ...fs, mkdirSync: mkdirSync as typeof fs.mkdirSync };
});

const OLD_FILES = { "a.txt": "old a", "b.txt": "old b", "sub/c.txt": "old c", "user.txt": "user" };
const NEW_FILES = ["a.txt", "b.txt", "sub/d.txt"].map((relativePath) => ({ relativePath, content: "new" }));
const replacedPaths = ["a.txt", "b.txt", "sub/c.txt"];

function readTree(directory: string): Record<string, string> {
  const paths = readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((path) => path !== "sub");
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(directory, path), "utf8")]));
}

/** Makes the rename with the 0-based `failingIndex` fail as it does for a file that is open in a viewer. */
function failRename(failingIndex: number): void {
  const { rename } = stubborn.retry;
  let renameCount = 0;
  const spy = vi.spyOn(stubborn.retry, "rename").mockImplementation((options) => {
    if (renameCount++ !== failingIndex) return rename(options);
    return () => Promise.reject(Object.assign(new Error("EBUSY"), { code: "EBUSY" }));
  });
  onTestFinished(() => spy.mockRestore());
}

test("replaces the earlier output at a drive's root, and keeps the user's files", async () => {
  driveRoot.path = writeTempFiles(OLD_FILES);
  await writeOutputFiles(driveRoot.path, NEW_FILES, { replacedPaths });
  expect(readTree(driveRoot.path)).toEqual({ "a.txt": "new", "b.txt": "new", "sub/d.txt": "new", "user.txt": "user" });
});

test.for([0, 1, 2, 3, 4, 5])("changes nothing if rename %i fails", async (failingIndex) => {
  const directory = writeTempFiles(OLD_FILES);
  failRename(failingIndex);
  await expect(writeOutputFiles(directory, NEW_FILES, { replacedPaths })).rejects.toThrow(
    failingIndex < replacedPaths.length ? /\.txt is open in another program/ : /EBUSY/,
  );
  expect(readTree(directory)).toEqual(OLD_FILES);
});

test("changes nothing if a file's content fails, or if a file is not the earlier output", async () => {
  const directory = writeTempFiles(OLD_FILES);
  function* generateChunks() {
    yield "first chunk";
    throw new Error("no second chunk");
  }
  const files = [...NEW_FILES, { relativePath: "e.txt", content: generateChunks() }];
  await expect(writeOutputFiles(directory, files, { replacedPaths })).rejects.toThrow("no second chunk");
  await expect(writeOutputFiles(directory, NEW_FILES, { replacedPaths: ["a.txt"] })).rejects.toThrow(/b.txt already/);
  expect(readTree(directory)).toEqual(OLD_FILES);
});

test("concurrent writes of one name get distinct private files", async () => {
  const directory = createTempDirectory();
  const paths = await Promise.all(
    ["1", "2"].map((content) => writeNewOutputFile(directory, "rows.csv", content, { isPrivate: true })),
  );
  expect(readTree(directory)).toEqual({ "rows.csv": "1", "rows (2).csv": "2" });
  expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
});

test("a report replaces only its own earlier version", async () => {
  const report = { kind: "validation", study: "s1", protocol: "m1" };
  const directory = writeTempFiles({
    "results.json": JSON.stringify(report),
    "figures/table-01.svg": "",
    "figures/logo.png": "",
  });
  const listFiles = (changes: object) => listReplaceableReportFiles(directory, { ...report, ...changes });
  expect(await listFiles({})).toEqual(["results.json", join("figures", "table-01.svg")]);
  await expect(listFiles({ study: "s2" })).rejects.toThrow("another study's report");
  await expect(listFiles({ kind: "study" })).rejects.toThrow("a validation report");
  await expect(listFiles({ protocol: "m2" })).rejects.toThrow("another model");
  for (const fileName of ["report.pdf", "results.json"])
    await expect(listReplaceableReportFiles(writeTempFiles({ [fileName]: "x" }), report)).rejects.toThrow(fileName);
});
