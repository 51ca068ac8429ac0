// Everything that a command writes goes through this module.
import { fstatSync, writeFileSync } from "node:fs";
import { escapeMultilineText } from "../lib/control-characters.ts";
import { formatError, getErrorCode, UserError } from "../lib/errors.ts";

/** The reader of stdout has closed it, as `head` does. This is not a failure, and the work continues. */
export class OutputClosedError extends Error {}

// Each write handles its own failure. Without a listener, Node would also end the process.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** Writes one line of progress or information. */
export function writeStderr(message: string): void {
  process.stderr.write(`${escapeMultilineText(message)}\n`);
}

/** Writes `message` to stderr, and sets the exit code to 1. */
export function reportFailure(message: string): void {
  writeStderr(`triptych: ${message}`);
  process.exitCode = 1;
}

/** Resolves when `text` is written. Control characters are escaped for a terminal, and not for a file or a pipe. */
export async function writeStdout(text: string): Promise<void> {
  const { stdout } = process;
  try {
    // Node's stream for a file ignores a partial write to a full disk.
    if (fstatSync(stdout.fd).isFile()) return writeFileSync(stdout.fd, text);
    await new Promise<void>((resolve, reject) =>
      stdout.write(stdout.isTTY ? escapeMultilineText(text) : text, (error) =>
        error ? reject(stdout.errored ?? error) : resolve(),
      ),
    );
  } catch (error) {
    if (["EPIPE", "EOF"].includes(getErrorCode(error) ?? "")) throw new OutputClosedError();
    throw new UserError("system_error", `The output could not be written, or not all of it. ${formatError(error)}`);
  }
}

/** Writes a human-readable result to stdout. A write error sets the exit code, but does not interrupt the command. */
export function printLine(message: string): void {
  writeStdout(`${escapeMultilineText(message)}\n`).catch((error: unknown) => {
    if (!(error instanceof OutputClosedError) && !process.exitCode) reportFailure(formatError(error));
  });
}
