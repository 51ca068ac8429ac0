import { ORPCError } from "@orpc/server";
import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { Engine } from "../api/engine.ts";
import { createLocalApi } from "../api/router.ts";
import { escapeMultilineText } from "../lib/control-characters.ts";
import { formatError } from "../lib/errors.ts";
import { expandHomeArguments } from "./arguments.ts";
import { addContactsCommand } from "./commands/contacts.ts";
import { addDemoCommands } from "./commands/demo.ts";
import { addDeploymentCommands } from "./commands/deployment.ts";
import { addDropCommands } from "./commands/drops.ts";
import { addExportCommands } from "./commands/exports.ts";
import { addImportsCommand } from "./commands/imports.ts";
import { addInspectCommand } from "./commands/inspect.ts";
import { addListCommands } from "./commands/lists.ts";
import { addMaintenanceCommands } from "./commands/maintenance.ts";
import { addModelCommands } from "./commands/models.ts";
import { addPassagesCommand } from "./commands/passages.ts";
import { addReviewCommands } from "./commands/review.ts";
import { addSecurityCommands } from "./commands/security.ts";
import { addServeCommand } from "./commands/serve.ts";
import { addStageCommands } from "./commands/stages.ts";
import { OutputClosedError, reportFailure } from "./output.ts";

// npm runs a script in the project's directory, but the user's paths are relative to where npm was called.
if (process.env.npm_lifecycle_event === "triptych" && process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);

const engine = new Engine();
const api = createLocalApi(engine);
const program = new Command("triptych")
  .description(manifest.description)
  .version(manifest.version)
  .configureOutput({ outputError: (text, write) => write(escapeMultilineText(text)) })
  .showHelpAfterError("Add --help to see the options.");
for (const addCommands of [
  addStageCommands,
  addInspectCommand,
  addImportsCommand,
  addPassagesCommand,
  addReviewCommands,
  addExportCommands,
  addListCommands,
  addDropCommands,
  addContactsCommand,
  addDeploymentCommands,
  addModelCommands,
  addMaintenanceCommands,
  addSecurityCommands,
  addDemoCommands,
])
  addCommands(program, api);
addServeCommand(program, engine);

function handleError(error: unknown): void {
  if (!(error instanceof OutputClosedError))
    reportFailure(error instanceof ORPCError ? error.message : formatError(error));
}

// Node would print the stack, with a message that may quote a note.
process.on("uncaughtException", (error) => {
  handleError(error);
  process.exit();
});

await program.parseAsync(expandHomeArguments(program, process.argv.slice(2)), { from: "user" }).catch(handleError);
await engine[Symbol.asyncDispose]();
