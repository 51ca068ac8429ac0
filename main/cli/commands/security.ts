import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import { UserError } from "../../lib/errors.ts";
import { openStudy, readNewStudyPassphrase } from "../open-study.ts";
import { printLine, writeStdout, writeStderr } from "../output.ts";
import { addStudyCommand } from "../study-command.ts";

/** An interactive user confirms the new key. In a script, it is confirmed once it has been written to stdout. */
async function replaceRecoveryKey(api: Api, current: string, newPassphrase?: string): Promise<void> {
  const pendingKey = await api.security.createRecoveryKey({ current, newPassphrase });
  if (!pendingKey) {
    writeStderr("The study was opened with a recovery key, so replacing that key also sets a new passphrase.");
    return replaceRecoveryKey(api, current, await readNewStudyPassphrase("TRIPTYCH_NEW_PASSPHRASE"));
  }
  const { recoveryKey, replacesExisting, changesPassphrase } = pendingKey;
  let unconfirmedMessage = "The new recovery key was not confirmed.";
  if (replacesExisting) unconfirmedMessage += " The old one still works.";
  if (changesPassphrase) unconfirmedMessage += " The passphrase was not changed.";
  await writeStdout(`${recoveryKey}\n`).catch((error: unknown) => {
    const cause = error instanceof UserError ? `${error.message} ` : "";
    throw new UserError("cancelled", cause + unconfirmedMessage);
  });
  writeStderr("Store it apart from the study. It is shown only once.");
  if (process.env.TRIPTYCH_PASSPHRASE === undefined) {
    using terminal = createInterface({ input: process.stdin, output: process.stderr });
    await terminal.question("Press Enter when you have written it down. ").catch(() => {
      throw new UserError("cancelled", unconfirmedMessage);
    });
  }
  writeStderr((await api.security.confirmRecoveryKey(recoveryKey)).join(" "));
}

async function changePassphrase(api: Api, studyPath: string): Promise<void> {
  const current = await openStudy(api, studyPath);
  const passphrase = await readNewStudyPassphrase("TRIPTYCH_NEW_PASSPHRASE");
  writeStderr("Encrypting the study under a new key. If this is interrupted, nothing is lost.");
  const messages = await api.security.changePassphrase({ current, passphrase });
  if (messages) return writeStderr(messages.join(" "));
  writeStderr(
    "The study's recovery key was made by an earlier Triptych, and cannot be carried over. This one replaces it:",
  );
  await replaceRecoveryKey(api, current, passphrase);
}

export function addSecurityCommands(program: Command, api: Api): void {
  addStudyCommand(program, "recovery-key", "print a new key that opens the study without its passphrase").action(
    async (studyPath: string) => replaceRecoveryKey(api, await openStudy(api, studyPath)),
  );

  addStudyCommand(
    program,
    "passphrase",
    "change the passphrase, to TRIPTYCH_NEW_PASSPHRASE or one that you type",
  ).action((studyPath: string) => changePassphrase(api, studyPath));

  addStudyCommand(program, "audit", "verify the audit log, and print its fingerprint")
    .option("--since <fingerprint>", "also verify that the log is unchanged up to an earlier fingerprint")
    .action(async (studyPath: string, { since }: { since?: string }) => {
      await openStudy(api, studyPath);
      const { isIntact, messages } = await api.security.verifyAuditLog(since);
      printLine(messages.join("\n"));
      if (!isIntact) process.exitCode = 1;
    });
}
