import { spawnSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { createBackup, restoreBackup } from "../../main/maintenance/backup.ts";
import { cleanUpInterruptedBackup, getPartialCopyPath } from "../../main/maintenance/partial-copies.ts";
import { formatAuditLogViolations } from "../../main/storage/audit-verification.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { createKeyFile, writeKeyFile } from "../../main/storage/key-file.ts";
import type { Study } from "../../main/storage/study.ts";
import { PASSPHRASE } from "../support/cli.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";

async function createTrainedStudy(): Promise<Study> {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.train({ classifiers: ["svm", "logistic"], inputs: ["full"] });
  writeKeyFile(stages.study.directory, createKeyFile(stages.study.key, PASSPHRASE));
  return stages.study;
}

function swapWeightFiles(studyDirectory: string): void {
  const directory = join(studyDirectory, "weights");
  const [firstName, secondName] = readdirSync(directory) as [string, string];
  renameSync(join(directory, firstName), join(directory, "temporary"));
  renameSync(join(directory, secondName), join(directory, firstName));
  renameSync(join(directory, "temporary"), join(directory, secondName));
}

test("a backup fails on a damaged weight file or key file, and leaves nothing on the drive", async () => {
  const study = await createTrainedStudy();
  const backupDrive = createTempDirectory();
  truncateSync(join(study.directory, "weights", new EncryptedFileStore(study).listFiles()[0]!), 100);
  expect(() => createBackup(study, backupDrive)).toThrow(/weights, 1 of the .* damaged or missing. No backup was made/);
  const keyFilePath = join(study.directory, "key.json");
  writeFileSync(keyFilePath, readFileSync(keyFilePath, "utf8").replace(/(?<="salt": ").{4}/, "AAAA"));
  expect(() => createBackup(study, backupDrive)).toThrow(`${keyFilePath} is damaged`);
  expect(readdirSync(backupDrive)).toEqual([]);
});

test("an incomplete backup is not restored, and a read-only one restores to a writable study", async () => {
  const study = await createTrainedStudy();
  new EncryptedFileStore(study, ".").write("plan", { values: [], arrays: new Map() });
  const backupDirectory = createBackup(study, createTempDirectory()).directory;
  const parentDirectory = createTempDirectory();
  const studyDirectory = join(parentDirectory, "s.triptych");
  for (const [corruptCopy, expectedError] of [
    [(copy: string) => rmSync(join(copy, "weights"), { recursive: true }), /models need .* damaged or missing/],
    [swapWeightFiles, /2 of the .* damaged or missing/],
    [(copy: string) => truncateSync(join(copy, "study.db"), 0), /study.db is damaged/],
    [(copy: string) => truncateSync(join(copy, "study.db"), 40_960), /damaged|malformed/],
    [(copy: string) => rmSync(join(copy, "key.json")), /key.json is missing/],
  ] as const) {
    const copy = createTempDirectory();
    cpSync(backupDirectory, copy, { recursive: true });
    corruptCopy(copy);
    expect(() => restoreBackup({ backupDirectory: copy, studyDirectory, passphrase: PASSPHRASE })).toThrow(
      expectedError,
    );
    expect(readdirSync(parentDirectory)).toEqual([]);
  }

  chmodSync(join(backupDirectory, "study.db"), 0o400);
  rmSync(join(backupDirectory, "access.log"));
  const { auditLogViolations } = restoreBackup({ backupDirectory, studyDirectory, passphrase: PASSPHRASE });
  expect(formatAuditLogViolations(auditLogViolations).join()).toMatch(/^The audit log failed verification/);
  expect(statSync(join(studyDirectory, "study.db")).mode & 0o200).toBe(0o200);
  expect(readdirSync(studyDirectory)).toContain("plan");
});

test("a killed backup's partial copy is deleted, but not one that is in progress or an unrelated directory", async () => {
  const study = await createTrainedStudy();
  const backupDrive = createTempDirectory();
  const activeCopy = getPartialCopyPath(join(backupDrive, "other backup.triptych"));
  const exitedPid = spawnSync(process.execPath, ["--version"]).pid;
  const abandonedCopy = activeCopy.replace(/\d+$/, String(exitedPid));
  const firstReleaseCopy = join(backupDrive, "s backup.triptych.partial-Ab12Cd");
  const unrelatedDirectory = join(backupDrive, "notes.partial-Ab12Cd");
  for (const directory of [activeCopy, abandonedCopy, firstReleaseCopy, unrelatedDirectory]) mkdirSync(directory);
  writeFileSync(join(study.directory, "backup.pending"), abandonedCopy);
  cleanUpInterruptedBackup(study.directory);
  expect(readdirSync(backupDrive)).not.toContain(basename(abandonedCopy));
  createBackup(study, backupDrive);
  expect(readdirSync(backupDrive).filter((name) => name.includes(".partial"))).toEqual([
    basename(unrelatedDirectory),
    basename(activeCopy),
  ]);
});
