import { isAbsolute, relative, resolve, sep } from "node:path";
import { UserError } from "../lib/errors.ts";

/** Whether `path` is `directory` or lies under it. */
export function isWithinDirectory(directory: string, path: string): boolean {
  const relativePath = relative(directory, path);
  return relativePath.split(sep)[0] !== ".." && !isAbsolute(relativePath);
}

/** The paths that a caller may name. In the desktop app these are only those that the user has picked or dropped. */
export class PathAllowlist {
  readonly isEnforced: boolean;
  readonly #allowedPaths = new Set<string>();

  constructor(isEnforced: boolean) {
    this.isEnforced = isEnforced;
  }

  /** Allows `path` and everything under it. Returns `path`. */
  allowPath(path: string): string {
    this.#allowedPaths.add(resolve(path));
    return path;
  }

  requireAllowed(...paths: string[]): void {
    if (!this.isEnforced) return;
    for (const path of paths) {
      if (!this.#allowedPaths.values().some((allowedPath) => isWithinDirectory(allowedPath, resolve(path))))
        throw new UserError("permission_denied", `Choose ${path} again, in a dialog or by dropping it.`);
    }
  }
}
