import { type ChildProcess, execFile } from "node:child_process";
import { join } from "node:path";
import { PROJECT_ROOT } from "./prerequisites.ts";

export const PASSPHRASE = "correct horse";

export interface CliResult {
  /** The exit code; null if a signal killed the process. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Runs the command line in a child process. It resolves on any exit code, and exposes the child so a test can kill it. */
export function runCli(args: string[], env: NodeJS.ProcessEnv = {}): Promise<CliResult> & { child: ChildProcess } {
  const { promise, resolve } = Promise.withResolvers<CliResult>();
  const options = { env: { ...process.env, TRIPTYCH_PASSPHRASE: PASSPHRASE, ...env }, maxBuffer: 2 ** 28 };
  const child = execFile(
    process.execPath,
    [join(PROJECT_ROOT, "main/cli/main.ts"), ...args],
    options,
    (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
  );
  return Object.assign(promise, { child });
}

export async function exportRowsWithCli(
  studyPath: string,
  exportName: string,
): Promise<Record<string, string | number | null>[]> {
  return JSON.parse((await runCli(["export", studyPath, exportName, "--format", "json"])).stdout) as [];
}
