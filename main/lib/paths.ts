import { homedir } from "node:os";
import { resolve } from "node:path";
import envPaths from "env-paths";

/** Expands a leading `~`, `$HOME` or `%USERPROFILE%`, as a shell would. */
export function expandHomeDirectory(path: string): string {
  return path.replace(/^(~|\$HOME|%USERPROFILE%)(?=$|[/\\])/i, () => homedir());
}

/** Resolves a typed or pasted path. Strips the quotes from Explorer's "Copy as path" and the space from a drop on a terminal. */
export function resolveTypedPath(typedPath: string): string {
  return resolve(expandHomeDirectory(typedPath.trim().replace(/^(["'])(.*)\1$/s, "$2")));
}

/** Returns the per-user directory that holds the model library. It never holds patient data. */
export function getAppDataDirectory(): string {
  return expandHomeDirectory(process.env.TRIPTYCH_HOME || envPaths("triptych", { suffix: "" }).data);
}
