import { resolve } from "node:path";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import { resolveExistingPath } from "../arguments.ts";
import { openStudy, readStudyPassphrase } from "../open-study.ts";
import { printLine, writeStderr } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";

async function runDoctor(api: Api, { bundle, speed }: { bundle?: string; speed?: string | true }): Promise<void> {
  if (speed) writeStderr("The speed test takes a few minutes on a GPU, and can take an hour without one.");
  const { findings, bundlePath } = await api.doctor({
    directory: bundle && resolveExistingPath(bundle),
    speed: typeof speed === "string" ? resolveExistingPath(speed) : speed,
  });
  for (const { state, subject, text } of findings) printLine(`${state.padEnd(8)} ${subject}: ${text}`);
  if (bundlePath) writeStderr(`Wrote ${bundlePath}.`);
  if (findings.some(({ state }) => state === "failed")) process.exitCode = 1;
}

export function addMaintenanceCommands(program: Command, api: Api): void {
  addStudyCommand(program, "remove", "remove a patient, with everything that was derived from them")
    .argument("<patient>", "the patient's id")
    .option("--delete-frozen", "also delete the frozen models that were trained on this patient")
    .action(async (studyPath: string, patient: string, { deleteFrozen }: { deleteFrozen?: true }) => {
      await openStudy(api, studyPath, "remove");
      await runJobs(api, [{ kind: "remove", patient, deleteFrozen }]);
    });

  addStudyCommand(program, "backup", "write a verified, encrypted copy of the study")
    .argument("<folder>", "where the copy is written")
    .action(async (studyPath: string, outputDirectory: string) => {
      await openStudy(api, studyPath, "backup");
      await runJobs(api, [{ kind: "backup", out: resolve(outputDirectory) }]);
    });

  program
    .command("restore <backup> <study>")
    .description("create a new study from a backup")
    .action(async (backupPath: string, studyPath: string) => {
      const directory = resolve(studyPath);
      const passphrase = await readStudyPassphrase(backupPath);
      const warnings = await api.security.restoreBackup({
        backupDirectory: resolve(backupPath),
        studyDirectory: directory,
        passphrase,
      });
      writeStderr([`Restored to ${directory}.`, ...warnings].join("\n"));
    });

  program
    .command("doctor")
    .description("test the disk, the GPU and every model, and say how to fix each failure")
    .option("--bundle <folder>", "also write a support file, which has no patient data")
    .option("--speed [model]", "also measure notes per hour, for this .gguf file or for each in the library")
    .action((flags: Parameters<typeof runDoctor>[1]) => runDoctor(api, flags));
}
