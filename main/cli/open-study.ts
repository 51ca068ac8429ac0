import { resolve } from "node:path";
import type { Api } from "../api/router.ts";
import type { JobKind } from "../jobs/registry.ts";
import { UserError } from "../lib/errors.ts";
import { findPassphraseWeakness } from "../lib/passphrase-strength.ts";
import { requirePassphrase } from "../storage/key-file.ts";
import { isStudyDirectory } from "../storage/study-directory.ts";
import { writeStderr } from "./output.ts";

/** `variableName` is the environment variable to suggest if stdin is not a terminal. */
export async function promptPassphrase(message: string, variableName = "TRIPTYCH_PASSPHRASE"): Promise<string> {
  if (!process.stdin.isTTY)
    throw new UserError("invalid_argument", `A passphrase is needed. Set ${variableName}, or run this in a terminal.`);
  const { default: password } = await import("@inquirer/password");
  return password({ message, mask: true }, { output: process.stderr }).catch(() => {
    throw new UserError("cancelled", "No passphrase was given.");
  });
}

/** Returns the environment variable `variableName`, or else prompts twice. */
export async function readNewPassphrase(variableName: string): Promise<string> {
  const fromEnvironment = process.env[variableName];
  if (fromEnvironment !== undefined) return fromEnvironment;
  const passphrase = await promptPassphrase("Choose a new passphrase:", variableName);
  if ((await promptPassphrase("Type it again:")) !== passphrase)
    throw new UserError("invalid_argument", "The two passphrases differ. Nothing was changed.");
  return passphrase;
}

/** Refuses a weak passphrase that was typed. One from a script only gets a warning, so that the script keeps working. */
export async function readNewStudyPassphrase(variableName: string): Promise<string> {
  const passphrase = await readNewPassphrase(variableName);
  requirePassphrase(passphrase);
  const weakness = findPassphraseWeakness(passphrase);
  if (weakness && process.env[variableName] === undefined) throw new UserError("invalid_argument", weakness);
  if (weakness) writeStderr(weakness);
  return passphrase;
}

/** Does not prompt if `path` is not a study, so that the wrong path is the first thing reported. */
export async function readStudyPassphrase(path: string): Promise<string> {
  return process.env.TRIPTYCH_PASSPHRASE ?? (isStudyDirectory(path) ? await promptPassphrase("Passphrase:") : "");
}

/** Returns the passphrase. The worker for `firstJobKind` starts while the key is derived. */
export async function openStudy(api: Api, path: string, firstJobKind?: JobKind): Promise<string> {
  if (firstJobKind) await api.jobs.prestartWorker(firstJobKind);
  const passphrase = await readStudyPassphrase(path);
  await api.studies.open({ directory: resolve(path), passphrase });
  return passphrase;
}

export async function openOrCreateStudy(api: Api, path: string, firstJobKind: JobKind): Promise<void> {
  if (isStudyDirectory(path)) {
    await openStudy(api, path, firstJobKind);
    return;
  }
  await api.jobs.prestartWorker(firstJobKind);
  await api.studies.create({
    directory: resolve(path),
    passphrase: await readNewStudyPassphrase("TRIPTYCH_PASSPHRASE"),
  });
  writeStderr("Created the study. In case its passphrase is lost, get a recovery key with `triptych recovery-key`.");
}
