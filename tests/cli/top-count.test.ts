import { Command } from "commander";
import { expect, test } from "vitest";
import type { Api } from "../../main/api/router.ts";
import { addDeploymentCommands } from "../../main/cli/commands/deployment.ts";
import { addListCommands } from "../../main/cli/commands/lists.ts";
import { addReviewCommands } from "../../main/cli/commands/review.ts";
import { getTopError } from "../../renderer/score/list-filter.ts";

const INVALID_COUNTS = ["0", "-5", "1.5"];

test("every command with --top rejects a count below 1 before it opens the study", () => {
  const program = new Command().exitOverride().configureOutput({ writeErr: () => {} });
  for (const addCommands of [addListCommands, addReviewCommands, addDeploymentCommands])
    addCommands(program, {} as Api);
  const commands = program.commands.filter(({ options }) => options.some(({ long }) => long === "--top"));
  expect(commands.map((command) => command.name())).toEqual(["score", "lists", "errors", "monitor"]);
  for (const command of commands) {
    for (const count of INVALID_COUNTS)
      expect(() => command.parseOptions(["--top", count])).toThrow(/--top.*Give a whole number of 1 or more/);
    command.parseOptions(["--top", "1"]);
    expect(command.opts().top).toBe(1);
  }
});

test("the Top field rejects a count below 1, and may be empty", () => {
  for (const top of INVALID_COUNTS) expect(getTopError({ top })).toBe("Enter 1 or more.");
  for (const top of ["", "1", "20"]) expect(getTopError({ top })).toBeUndefined();
});
