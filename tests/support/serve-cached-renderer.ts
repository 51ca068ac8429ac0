// Like `triptych serve`, but the renderer is built once for a whole test run. Prints the URL, and serves until SIGTERM.
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { Engine } from "../../main/api/engine.ts";
import type { PageFiles } from "../../main/api/hosts/built-page.ts";
import { startAppServer } from "../../main/api/hosts/server.ts";
import { loadRendererFiles } from "../../main/cli/commands/serve.ts";

const cachePath = join(process.env.TRIPTYCH_TEST_RUN_DIRECTORY!, "renderer");
if (!existsSync(cachePath)) {
  const temporaryPath = `${cachePath}.${process.pid}`;
  writeFileSync(temporaryPath, serialize(await loadRendererFiles()));
  renameSync(temporaryPath, cachePath);
}
await using engine = new Engine();
await using server = await startAppServer(engine, deserialize(readFileSync(cachePath)) as PageFiles, 0);
console.log(server.url);
await once(process, "SIGTERM");
