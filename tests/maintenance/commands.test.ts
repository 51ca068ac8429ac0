// The maintenance commands, run through the command line.
import { closeSync, copyFileSync, globSync, openSync, readFileSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportRowsWithCli, PASSPHRASE, runCli } from "../support/cli.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

const NOTES = generateLabelledNotes(60);

async function createImportedStudy(extractDirectory = writeTempFiles({ "notes.csv": NOTES })): Promise<string> {
  const study = join(createTempDirectory(), "s.triptych");
  await runCli(["import", study, extractDirectory]);
  return study;
}

test("the recovery key, in any case and grouping, sets a new passphrase that replaces the old one", async () => {
  const study = await createImportedStudy();
  const recoveryKey = (await runCli(["recovery-key", study])).stdout;
  await runCli(["passphrase", study], {
    TRIPTYCH_PASSPHRASE: recoveryKey.toLowerCase().replaceAll("-", " "),
    TRIPTYCH_NEW_PASSPHRASE: "another",
  });
  expect((await runCli(["export", study, "notes"])).stderr).toContain("The passphrase is wrong");
  expect((await runCli(["export", study, "notes"], { TRIPTYCH_PASSPHRASE: "another" })).code).toBe(0);
  const auditCsv = (await runCli(["export", study, "audit"], { TRIPTYCH_PASSPHRASE: recoveryKey })).stdout;
  expect(auditCsv).toMatch(/import,[^]*recovery key was created[^]*passphrase was changed[^]*export,notes/);
  expect(auditCsv).not.toMatch(/relapse|stable/);
});

test("a passphrase change keeps removals, models and the audit log, and revokes the old key file", async () => {
  const extractDirectory = writeTempFiles({ "notes.csv": NOTES });
  const study = await createImportedStudy(extractDirectory);
  const backupDrive = createTempDirectory();
  const removedPatientId = NOTES[0]!.patient_id;
  await runCli(["remove", study, removedPatientId]);
  await runCli(["train", study, "--classifier", "svm"]);
  await runCli(["backup", study, backupDrive]);
  const backup = globSync(join(backupDrive, "*"))[0]!;
  expect((await runCli(["passphrase", study], { TRIPTYCH_NEW_PASSPHRASE: "another" })).code).toBe(0);

  const env = { TRIPTYCH_PASSPHRASE: "another" };
  await runCli(["import", study, extractDirectory], env);
  expect((await runCli(["export", study, "notes"], env)).stdout).not.toContain(`,${removedPatientId},`);
  expect((await runCli(["score", study, writeTempFiles({ "new.txt": "relapse" })], env)).stdout).toContain("svm");
  expect(await runCli(["audit", study], env)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("is intact") as string,
  });
  expect((await runCli(["restore", backup, join(backupDrive, "restored")])).code).toBe(0);
  copyFileSync(join(backup, "key.json"), join(study, "key.json"));
  expect(await runCli(["export", study, "notes"])).toMatchObject({ code: 1, stdout: "" });
});

test("a damaged study is reported, cannot be backed up, and is restored in full from its backup", async () => {
  const study = await createImportedStudy();
  const backupDrive = createTempDirectory();
  await runCli(["train", study, "--classifier", "svm"]);
  const expectedPredictions = await exportRowsWithCli(study, "predictions");
  await runCli(["backup", study, backupDrive]);
  const fd = openSync(join(study, "study.db"), "r+");
  writeSync(fd, Buffer.alloc(200_000), 0, 200_000, 8192);
  closeSync(fd);
  expect((await runCli(["backup", study, backupDrive])).stderr).toContain("damaged");
  rmSync(join(study, "study.db"));
  expect((await runCli(["export", study, "notes"])).stderr).toContain("is missing");

  const backups = globSync("*", { cwd: backupDrive }).map((name) => join(backupDrive, name));
  expect(backups).toHaveLength(1);
  expect((await runCli(["restore", backups[0]!, study])).stderr).toContain("already exists");
  const restoredStudy = join(createTempDirectory(), "restored.triptych");
  await runCli(["restore", backups[0]!, restoredStudy]);
  expect(await exportRowsWithCli(restoredStudy, "predictions")).toEqual(expectedPredictions);
  expect((await runCli(["score", restoredStudy, writeTempFiles({ "new.txt": "relapse" })])).stdout).toContain("svm");
});

test("`doctor` runs each model, and reports a damaged one", async () => {
  const env = { TRIPTYCH_HOME: createTempDirectory() };
  await runCli(["models", "add", await createTinyLanguageModel(), createTinyEncoder()], env);
  const result = await runCli(["doctor", "--bundle", env.TRIPTYCH_HOME], env);
  expect(result.stdout).toMatch(/ok +tiny-bert: .*trains on[^]*ok +tiny.gguf: .*runs on/);
  expect(result.code).toBe(0);
  expect(readFileSync(join(env.TRIPTYCH_HOME, "triptych-support.json"), "utf8")).not.toContain(PASSPHRASE);
  rmSync(join(env.TRIPTYCH_HOME, "models/tiny-bert/vocab.txt"));
  expect(await runCli(["doctor"], env)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/failed +tiny-bert: .*new copy/) as string,
  });
});
