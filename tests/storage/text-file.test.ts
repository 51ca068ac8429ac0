// Tests the file of note texts through every operation that reads, writes or copies it.
import { appendFileSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SeededRandom } from "../../main/lib/random.ts";
import { createBackup, restoreBackup } from "../../main/maintenance/backup.ts";
import { createKeyFile, writeKeyFile } from "../../main/storage/key-file.ts";
import { rotateStudyKey } from "../../main/storage/key-rotation.ts";
import { planPassphraseChange } from "../../main/storage/secrets.ts";
import { getFileSize } from "../../main/storage/study-directory.ts";
import { type Database, queryCount, Study } from "../../main/storage/study.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";

/** Returns four notes. Only the first is short enough to stay in its database row. */
function generateNotes(idPrefix: string) {
  const random = new SeededRandom(idPrefix);
  const generateWord = () => random.nextInteger(0, 1e6).toString(36);
  return [3, 400, 900, 2000].map((wordCount, index) => ({
    note_id: `${idPrefix}${index}`,
    patient_id: `${idPrefix}p${index}`,
    text: `Zebrafinch é 😀 ${Array.from({ length: wordCount }, generateWord).join(" ")}`,
  }));
}

function getTexts(notes: { text: string }[]): string[] {
  return notes.map(({ text }) => text);
}

function readStoredTexts(db: Database): unknown[] {
  return db.prepare("SELECT text FROM note JOIN body_text ON id = body_id ORDER BY note_id").pluck().all();
}

async function createImportedStudy() {
  const stages = await StageRunner.createWithImport({ "a.csv": generateNotes("a") });
  const { study, db } = stages;
  writeKeyFile(study.directory, createKeyFile(study.key, "old"));
  return { stages, study, db, textFilePath: join(study.directory, "texts") };
}

/** Closes the study, rotates its key and returns the new key. */
function changePassphrase(study: Study): Buffer {
  const plan = planPassphraseChange(study, "old", "new")!;
  study[Symbol.dispose]();
  rotateStudyKey({
    directory: study.directory,
    currentKeyHex: study.key.toString("hex"),
    plan,
    auditDetail: "Changed.",
  });
  return Buffer.from(plan.newKeyHex, "hex");
}

test("each long note is stored once, encrypted, and reads back unchanged", async () => {
  const { stages, db, textFilePath } = await createImportedStudy();
  const fileContent = readFileSync(textFilePath);
  expect(fileContent.length).toBeGreaterThan(10 * queryCount(db, "SELECT sum(length(packed)) FROM body"));
  expect(fileContent.includes("Zebra")).toBe(false);
  await stages.importFiles({ "a.csv": generateNotes("a") });
  expect(readStoredTexts(db)).toEqual(getTexts(generateNotes("a")));
  expect(getFileSize(textFilePath)).toBe(fileContent.length);
});

test("an import that is large enough for a background flush reads back unchanged", async () => {
  const notes = Array.from({ length: 400 }, (_, index) => ({
    note_id: `n${1000 + index}`,
    text: `Day ${index}.${" She slept well.".repeat(4000)}`,
  }));
  const { db, study } = await StageRunner.createWithImport({ "many.csv": notes });
  expect(getFileSize(join(study.directory, "texts"))).toBeGreaterThan(2 ** 24);
  expect(readStoredTexts(db)).toEqual(getTexts(notes));
});

test("a failed or killed import leaves no bytes in the file", async () => {
  const { stages, db, textFilePath } = await createImportedStudy();
  const control = await createImportedStudy();
  const originalContent = readFileSync(textFilePath);
  const unclosedQuoteCsv = 'note_id,text\nx,"never closed\ny,b\n';
  await expect(stages.importFiles({ "b.csv": generateNotes("b"), "c.csv": unclosedQuoteCsv })).rejects.toThrow(
    /Nothing was imported/,
  );
  expect(readFileSync(textFilePath)).toEqual(originalContent);

  // A killed import leaves uncommitted bytes at the end.
  appendFileSync(textFilePath, Buffer.alloc(100_000));
  for (const runner of [stages, control.stages]) await runner.importFiles({ "b.csv": generateNotes("b") });
  expect(readStoredTexts(db)).toEqual(getTexts([...generateNotes("a"), ...generateNotes("b")]));
  expect(getFileSize(textFilePath)).toBe(getFileSize(control.textFilePath));
});

test("removing a patient deletes their text's key at once, and its ciphertext at the next key rotation", async () => {
  const { stages, study, db, textFilePath } = await createImportedStudy();
  await stages.runJob({ kind: "index" });
  const originalContent = readFileSync(textFilePath);
  await stages.runJob({ kind: "remove", patient: "ap3" });
  expect(queryCount(db, "SELECT count(*) FROM body")).toBe(3);
  using reopened = new Study(study.directory, changePassphrase(study));
  expect(readStoredTexts(reopened.db)).toEqual(getTexts(generateNotes("a").slice(0, 3)));
  expect(getFileSize(textFilePath)).toBeLessThan(originalContent.length / 2);
  expect(originalContent.includes(readFileSync(textFilePath).subarray(100, 132))).toBe(false);
});

test("a key rotation empties the file when no long note remains", async () => {
  const { stages, study, textFilePath } = await createImportedStudy();
  for (const patient of ["ap1", "ap2", "ap3"]) await stages.runJob({ kind: "remove", patient });
  changePassphrase(study);
  expect(getFileSize(textFilePath)).toBe(0);
});

test("notes of any length and first character read back unchanged, whichever thread encodes them", async () => {
  const random = new SeededRandom("lengths");
  const firstCharacters = ["\0", "\x01", "(", "é"];
  const notes = Array.from({ length: 120 }, (_, index) => {
    const repeatCount = index === 7 ? 20_000 : random.nextInteger(1, 2) * index ** 1.5 + 1;
    return {
      note_id: String(1000 + index),
      text: `${firstCharacters[index % 4]}${index} ${"語 x😀".repeat(repeatCount)}`,
    };
  });
  const { db } = await StageRunner.createWithImport({ "a.csv": notes });
  expect(readStoredTexts(db)).toEqual(getTexts(notes));
});

test("a backup includes the file", async () => {
  const { study } = await createImportedStudy();
  const backupDirectory = createBackup(study, createTempDirectory()).directory;
  const studyDirectory = join(createTempDirectory(), "s.triptych");
  restoreBackup({ backupDirectory, studyDirectory, passphrase: "old" });
  using restored = new Study(studyDirectory, study.key);
  expect(readStoredTexts(restored.db)).toEqual(getTexts(generateNotes("a")));
});

test.for([
  ["modified", (path: string) => writeFileSync(path, readFileSync(path).fill(0, 50, 60))],
  ["truncated", (path: string) => truncateSync(path, getFileSize(path) - 1)],
  ["missing", (path: string) => rmSync(path)],
] as const)(
  "a %s file is reported by every operation that needs it, and is never copied",
  async ([damage, corruptFile]) => {
    const { stages, study, textFilePath } = await createImportedStudy();
    const backupDrive = createTempDirectory();
    corruptFile(textFilePath);
    const expectedError = /texts.* is damaged or missing/;
    expect(() => stages.exportRows("notes")).toThrow(expectedError);
    await expect(stages.summarize()).rejects.toThrow(expectedError);
    expect(() => createBackup(study, backupDrive)).toThrow(expectedError);
    expect(readdirSync(backupDrive)).toEqual([]);
    // An import checks only the file's length.
    if (damage !== "modified")
      await expect(stages.importFiles({ "b.csv": generateNotes("b") })).rejects.toThrow(expectedError);
    expect(() => changePassphrase(study)).toThrow(expectedError);
  },
);
