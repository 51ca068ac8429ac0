import type { Command, Option } from "commander";

/** Adds a command whose first argument is a study's directory. */
export function addStudyCommand(program: Command, name: string, description: string, options: Option[] = []): Command {
  const command = program
    .command(name)
    .description(description)
    .argument("<study>", "the study's folder, such as site.triptych");
  for (const option of options) command.addOption(option);
  return command;
}
