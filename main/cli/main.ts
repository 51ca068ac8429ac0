#!/usr/bin/env node
import { enableCompileCache } from "node:module";
import { join } from "node:path";

// When run from source, a command and its worker would each spend 300 ms on stripping the same types again.
if (import.meta.filename.endsWith(".ts"))
  enableCompileCache((process.env.NODE_COMPILE_CACHE ??= join(import.meta.dirname, "../../node_modules/.cache/node")));
await import("./program.ts");
