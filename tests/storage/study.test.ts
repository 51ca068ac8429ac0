import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatError } from "../../main/lib/errors.ts";
import { migrate, MIGRATIONS } from "../../main/storage/migrations.ts";
import { queryCount, Study } from "../../main/storage/study.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createEmptyStudy, type FileTree, writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

test("a study opens only with its passphrase, in any Unicode normalization form", () => {
  const directory = join(createTempDirectory(), "a.triptych");
  Study.create(directory, "caf\u00e9")[Symbol.dispose]();
  expect(() => Study.open(directory, "cafe")).toThrow(/passphrase is wrong/);
  using study = Study.open(directory, "cafe\u0301");
  expect(study.name).toBe("a");
});

test("a damaged key file or a truncated database is reported as damaged, not as a wrong passphrase or an empty study", () => {
  const directory = join(createTempDirectory(), "a.triptych");
  Study.create(directory, "secret")[Symbol.dispose]();
  const keyFilePath = join(directory, "key.json");
  const intactText = readFileSync(keyFilePath, "utf8");
  for (const damagedText of [
    "",
    "{",
    "null",
    intactText.replace("131072", "131071"),
    intactText.replace(/(?<="sealedKey": ").{4}/, ""),
    intactText.replace(/(?<="salt": ").{4}/, "AAAA"),
  ]) {
    writeFileSync(keyFilePath, damagedText);
    expect(() => Study.open(directory, "secret")).toThrow(/key.json is damaged/);
  }
  rmSync(keyFilePath);
  for (const mode of ["open", "create"] as const)
    expect(() => Study[mode](directory, "secret")).toThrow(/key.json is missing/);
  writeFileSync(keyFilePath, `\uFEFF${intactText}`);
  writeFileSync(join(directory, "study.db"), "");
  expect(() => Study.open(directory, "secret")).toThrow(/study.db is damaged: it is empty/);
  expect(() => Study.create(directory, "secret")).toThrow(/already a study/);
});

test.for<FileTree>([
  { "key.json": "" },
  { "key.json": "{}", "study.db": "" },
  { "key.json.new": "{}", "study.db": "half", "study.db-wal": "half" },
])("the remains of an interrupted creation do not block a new study: %j", (files) => {
  using study = Study.create(writeTempFiles(files), "secret");
  expect(queryCount(study.db, "SELECT count(*) FROM note")).toBe(0);
});

test("a study cannot be created among other files, or with an empty passphrase", () => {
  expect(() => Study.create(writeTempFiles({ "notes.csv": "x" }), "secret")).toThrow(/contains other files/);
  expect(() => Study.create(join(createTempDirectory(), "a"), "")).toThrow(/empty/);
});

test("no file of a study contains plaintext", async () => {
  const stages = await StageRunner.createWithImport({
    "notes.csv": [{ note_id: "zebranote", text: "Zebrafinch was admitted." }],
  });
  await stages.summarize();
  const fileContents = readdirSync(stages.study.directory).map((file) =>
    readFileSync(join(stages.study.directory, file), "latin1"),
  );
  expect(fileContents.length).toBeGreaterThan(1);
  expect(fileContents.join()).not.toMatch(/zebra|SQLite format/i);
});

test("migrations apply in order, and a failed one is rolled back", () => {
  const { db } = createEmptyStudy();
  const migrations = [...MIGRATIONS, "CREATE TABLE a (x)", "CREATE TABLE b (x); nonsense"];
  expect(() => migrate(db, migrations)).toThrow(/syntax/);
  expect(db.pragma("user_version", { simple: true })).toBe(MIGRATIONS.length + 1);
  expect(queryCount(db, "SELECT count(*) FROM sqlite_schema WHERE name IN ('a', 'b')")).toBe(1);
  expect(() => migrate(db)).toThrow(/newer Triptych/);
});

test("an unexpected error is reported without its message, which may quote a note", () => {
  const message = formatError(new SyntaxError('Unexpected token in "Zebrafinch.ts:12 was admitted"'));
  expect(message).toMatch(/internal error \(SyntaxError at study.test.ts:\d+\)/);
  expect(message).not.toMatch(/Zebrafinch/);
});
