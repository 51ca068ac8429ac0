import { readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { resolveTypedPath } from "../lib/paths.ts";
import { procedure } from "./procedure.ts";

const MAX_ENTRY_COUNT = 300;

export const filesRouter = {
  /** Returns the absolute form of a typed path. It neither allows the path nor accesses the file system. */
  resolveTypedPath: procedure.input(z.string()).handler(({ input }) => resolveTypedPath(input)),

  /** Lists a directory, or a file's directory, for the path picker that replaces the system's dialog in a browser. */
  list: procedure.input(z.string()).handler(async ({ input, context }) => {
    if (context.engine.pathAllowlist.isEnforced)
      throw new UserError("permission_denied", "Use the system's dialog to choose files.");
    const path = resolveTypedPath(input.trim() || "~");
    const directory = (await stat(path)).isDirectory() ? path : dirname(path);
    const entries = (await readdir(directory, { withFileTypes: true }))
      .filter(({ name }) => !name.startsWith("."))
      .map((entry) => ({ name: entry.name, path: join(directory, entry.name), isDirectory: !entry.isFile() }))
      .sort((a, b) => Number(b.isDirectory) - Number(a.isDirectory) || a.name.localeCompare(b.name));
    return {
      directory,
      parent: dirname(directory),
      entries: entries.slice(0, MAX_ENTRY_COUNT),
      omittedCount: Math.max(0, entries.length - MAX_ENTRY_COUNT),
    };
  }),
};
