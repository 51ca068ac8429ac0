import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import type { Engine } from "../../api/engine.ts";
import { type PageFiles, readPageFiles } from "../../api/hosts/built-page.ts";
import { parseWholeNumber } from "../flags/parsers.ts";
import { printLine, writeStderr } from "../output.ts";

const PROJECT_ROOT = join(import.meta.dirname, "../../..");

/** An installed Triptych reads the built renderer. A checkout builds it in memory, so that it is never stale. */
export async function loadRendererFiles(): Promise<PageFiles> {
  const configFile = join(PROJECT_ROOT, "renderer/vite.config.ts");
  if (!existsSync(configFile)) return readPageFiles(join(PROJECT_ROOT, "renderer"));
  const { build } = await import("vite");
  const result = await build({ configFile, logLevel: "error", build: { write: false } });
  const files = [result].flat().flatMap((bundle) => ("output" in bundle ? bundle.output : []));
  return new Map(files.map((file) => [file.fileName, file.type === "chunk" ? file.code : Buffer.from(file.source)]));
}

export function addServeCommand(program: Command, engine: Engine): void {
  program
    .command("serve")
    .description("serve the app to a browser on this machine")
    .option("--port <port>", "(default: any free port)", parseWholeNumber)
    .action(async ({ port = 0 }: { port?: number }) => {
      const { startAppServer: serve } = await import("../../api/hosts/server.ts");
      await using server = await serve(engine, await loadRendererFiles(), port);
      writeStderr(
        "Open this address in a browser on this machine. It contains an access token that is valid until you press Ctrl-C.",
      );
      printLine(server.url);
      await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
    });
}
