import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { readAuditAnchor } from "../../main/storage/audit-anchor.ts";
import { readAuditLog } from "../../main/storage/audit-log-file.ts";
import { formatAuditLogVerification, verifyAuditLog } from "../../main/storage/audit-verification.ts";
import { recordJobAuditEvent, appendAuditEntry } from "../../main/storage/audit.ts";
import { encrypt } from "../../main/storage/encryption.ts";
import { acquireJobLock } from "../../main/storage/locks.ts";
import { Study } from "../../main/storage/study.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { createEmptyStudy, writeTempFiles } from "../support/temp-files.ts";

function getLogPath(study: Study): string {
  return join(study.directory, "access.log");
}

function exportAuditRows(study: Study) {
  return [...exportTable(study.db, "audit").rows];
}

function createStudyWithViews(viewCount: number): Study {
  const study = createEmptyStudy();
  for (let noteNumber = 1; noteNumber <= viewCount; noteNumber++) appendAuditEntry(study, "view", `note ${noteNumber}`);
  return study;
}

test("verification detects any deleted, reordered, duplicated or modified entry", async () => {
  const study = createStudyWithViews(6);
  expect(verifyAuditLog(study).isIntact).toBe(true);
  const lines = readFileSync(getLogPath(study), "ascii").trim().split("\n");
  const lineIndex = fc.nat(lines.length - 1);
  const replaceCharacter = (line: string, offset: number) => `${line.slice(0, offset)}A${line.slice(offset + 1)}`;
  const editedLogs = fc.oneof(
    fc.subarray(lines),
    fc.shuffledSubarray(lines, { minLength: lines.length }),
    fc.tuple(lineIndex, fc.nat(lines.length)).map(([source, target]) => lines.toSpliced(target, 0, lines[source]!)),
    fc
      .tuple(lineIndex, fc.nat(200))
      .map(([index, offset]) => lines.with(index, replaceCharacter(lines[index]!, offset))),
  );
  await fc.assert(
    fc.property(editedLogs, (editedLines) => {
      writeFileSync(getLogPath(study), editedLines.join("\n"));
      expect(verifyAuditLog(study).isIntact).toBe(editedLines.join() === lines.join());
    }),
  );
});

test("new entries do not hide the deletion of the log", () => {
  const study = createStudyWithViews(3);
  rmSync(getLogPath(study));
  for (let index = 0; index < 5; index++) appendAuditEntry(study, "view", "note");
  expect(formatAuditLogVerification(verifyAuditLog(study))).toContain("Entries 1 to 3 are missing or out of order.");
});

/** Logs an export from another process during a job, and removes it from the log before the job ends. */
function cutExportDuringJob(study: Study, tamper: (anchorPath: string, earlierAnchor: Buffer) => void): void {
  const anchorPath = join(study.directory, "access.head");
  const earlierAnchor = readFileSync(anchorPath);
  const earlierLog = readFileSync(getLogPath(study));
  using _jobLock = acquireJobLock(study.directory);
  using exportingStudy = new Study(study.directory, study.key);
  appendAuditEntry(exportingStudy, "export", "notes");
  writeFileSync(getLogPath(study), earlierLog);
  tamper(anchorPath, earlierAnchor);
}

test.for([
  ["is kept", () => {}, "Entry 3 is missing or out of order."],
  ["is deleted", (path: string) => rmSync(path), "access.head was deleted or damaged"],
  ["is emptied", (path: string) => writeFileSync(path, ""), "access.head was deleted or damaged"],
] as const)("an entry that is cut during a job is detected if the anchor file %s", ([, tamper, expected]) => {
  const study = createStudyWithViews(2);
  cutExportDuringJob(study, tamper);
  appendAuditEntry(study, "train", "Trained.");
  expect(formatAuditLogVerification(verifyAuditLog(study)).join(" ")).toContain(expected);
});

test("the process that runs the job detects the return of an earlier log with its anchor file", () => {
  const study = createStudyWithViews(2);
  cutExportDuringJob(study, (path, earlierAnchor) => {
    // The job auditor does this at each progress update.
    readAuditAnchor(study);
    writeFileSync(path, earlierAnchor);
  });
  expect(formatAuditLogVerification(verifyAuditLog(study))).toContain("Entry 3 is missing from the end.");
});

test("content in a lock file is not reported as damage", () => {
  const study = createStudyWithViews(1);
  for (const name of ["job.lock", "open.lock", "log.lock"])
    writeFileSync(join(study.directory, name), "junk".repeat(50));
  using reopened = new Study(study.directory, study.key);
  acquireJobLock(study.directory)[Symbol.dispose]();
  appendAuditEntry(reopened, "view", "note 2");
  expect(verifyAuditLog(reopened)).toMatchObject({ isIntact: true, entryCount: 2 });
});

test("an earlier fingerprint detects a rewrite by someone who has the key", () => {
  const study = createStudyWithViews(3);
  const earlierFingerprint = String(exportAuditRows(study).at(-1)!.fingerprint);
  appendAuditEntry(study, "view", "note 4");
  expect(verifyAuditLog(study, earlierFingerprint.toLowerCase())).toMatchObject({
    isIntact: true,
    matchedEntryNumber: 3,
  });
  rmSync(getLogPath(study));
  study.db.exec("DELETE FROM setting");
  appendAuditEntry(study, "view", "note 1");
  expect(verifyAuditLog(study).isIntact).toBe(true);
  expect(verifyAuditLog(study, earlierFingerprint)).toEqual({
    isIntact: false,
    violations: [{ kind: "unknownFingerprint" }],
  });
});

test("the first release's events join the hash chain, and a job's event is copied to the log once", () => {
  const study = createEmptyStudy();
  const createUnchainedLine = (detail: string) =>
    `\n${encrypt(study.key, Buffer.from(JSON.stringify(["2025-01-01", "view", detail]))).toString("base64")}`;
  const firstLine = createUnchainedLine("note 1");
  writeFileSync(getLogPath(study), firstLine + createUnchainedLine("note 2"));
  recordJobAuditEvent(study.db, "import", "Read 2 notes.");
  // Each verification flushes the job events, so the second would copy a duplicate.
  expect(verifyAuditLog(study).isIntact).toBe(true);
  expect(verifyAuditLog(study).isIntact).toBe(true);
  expect(exportAuditRows(study)).toMatchObject([
    { detail: "note 1", user: null },
    { entry: 2 },
    { action: "import", outcome: "done" },
  ]);
  writeFileSync(getLogPath(study), readFileSync(getLogPath(study), "ascii").replace(firstLine, ""));
  expect(verifyAuditLog(study).isIntact).toBe(false);
});

test("a job is logged even after the database has been reverted to an earlier state", () => {
  const study = createEmptyStudy();
  recordJobAuditEvent(study.db, "import", "Before.");
  appendAuditEntry(study, "view", "note 1");
  study.db.exec("DELETE FROM audit; DELETE FROM setting");
  recordJobAuditEvent(study.db, "import", "After.");
  verifyAuditLog(study);
  expect(exportAuditRows(study).map(({ detail }) => detail)).toEqual(["Before.", "note 1", "After."]);
});

test("jobs and exports are logged with their user and outcome", async () => {
  await using engine = new Engine();
  const api = createLocalApi(engine);
  const study = createEmptyStudy();
  await engine.attachStudy(study);
  const { queue } = engine.unlockedStudy;
  await api.jobs.start([
    { kind: "import", paths: [writeTempFiles({ "notes.csv": generateLabelledNotes(300) })] },
    { kind: "remove", patient: "Zebra7" },
  ]);
  await queue.waitUntilIdle();
  await api.jobs.start([{ kind: "cohort" }]);
  await queue.stop();
  await expect(api.exports.save({ name: "notes", directory: getLogPath(study) })).rejects.toThrow(/already exists/);
  for await (const _row of await api.exports.streamRows("notes")) break;
  await Array.fromAsync(await api.exports.streamRows("notes"));

  const rows = exportAuditRows(study);
  expect(rows.filter(({ action }) => action === "start")).toHaveLength(6);
  expect(rows.filter(({ action }) => action !== "start").map(({ action, outcome }) => `${action} ${outcome}`)).toEqual([
    "import done",
    "remove failed",
    "cohort stopped",
    "export failed",
    "export failed",
    "export done",
  ]);
  expect(new Set(rows.map(({ user }) => user))).toEqual(new Set([userInfo().username]));
  expect(JSON.stringify(rows)).not.toContain("Zebra7");
  expect((await api.security.verifyAuditLog()).isIntact).toBe(true);
});

test("the log names a viewed note until its patient is removed, and stores no note id or file name", async () => {
  await using engine = new Engine();
  const api = createLocalApi(engine);
  const study = createEmptyStudy();
  await engine.attachStudy(study);
  const { queue } = engine.unlockedStudy;
  const files = { "MRN111.txt": "Calm.", "MRN111-addendum.txt": "", "MRN222.txt": "Rested." };
  await api.jobs.start([{ kind: "import", paths: [writeTempFiles(files)] }]);
  await queue.waitUntilIdle();
  for (const noteId of ["MRN111", "MRN222"]) await api.notes.get(noteId);
  await api.summaries.getReview("MRN111");
  const fingerprint = String(exportAuditRows(study).at(-1)!.fingerprint);
  await removePatient(study, { patient: "MRN111" }, new ProgressReporter());

  const rows = exportAuditRows(study);
  expect(rows.find(({ action }) => action === "import")?.detail).toContain("Rejected 1 row");
  expect(rows.filter(({ action }) => action === "view").map(({ detail }) => detail)).toEqual([
    "note (removed)",
    "note MRN222",
    "note (removed), with its summaries",
  ]);
  expect(JSON.stringify(readAuditLog(study))).not.toContain("MRN");
  expect(verifyAuditLog(study, fingerprint).isIntact).toBe(true);
});
