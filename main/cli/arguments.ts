import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Command, Option } from "commander";
import { UserError } from "../lib/errors.ts";
import { expandHomeDirectory } from "../lib/paths.ts";

/** Matches the placeholder of an option that takes a path. */
const PATH_OPTION_PATTERN = /[<[](file|folder|path|model|classifier|summarizer)/;

function listOptions(command: Command): Option[] {
  return [...command.options, ...command.commands.flatMap(listOptions)];
}

/**
 * Expands `~` where the shell has not: in quotes, after `=`, and on Windows. A lone `~` stays as it is if it is the
 * value of an option that takes no path.
 */
export function expandHomeArguments(program: Command, args: string[]): string[] {
  const isTextOption = (flag: string | undefined) =>
    listOptions(program).some(
      ({ long, required, flags }) => long === flag && required && !PATH_OPTION_PATTERN.test(flags),
    );
  return args.map((argument, index) => {
    const [, flag, value = argument] = /^(--[\w-]+)=(.*)$/s.exec(argument) ?? [];
    if (value === "~" && isTextOption(flag ?? args[index - 1])) return argument;
    return flag ? `${flag}=${expandHomeDirectory(value)}` : expandHomeDirectory(value);
  });
}

/** Returns the absolute path. Call it before creating a study, so that a mistyped path leaves no empty study. */
export function resolveExistingPath(path: string): string {
  if (!existsSync(path)) throw new UserError("not_found", `There is no such file or folder: ${path}`);
  return resolve(path);
}
