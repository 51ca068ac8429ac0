import { readdirSync, readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";

/** The renderer's files, by URL path. Only these are served, so no URL can reach another file. */
export type PageFiles = Map<string, string | Uint8Array<ArrayBuffer>>;

export function readPageFiles(directory: string): PageFiles {
  const paths = readdirSync(directory, { recursive: true, encoding: "utf8" })
    .filter((name) => /\.\w+$/.test(name))
    .map((name) => join(directory, name));
  return new Map(paths.map((path) => [relative(directory, path).replaceAll(sep, "/"), readFileSync(path)]));
}
