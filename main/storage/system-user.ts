import { userInfo } from "node:os";

/** Returns the operating system account of this process. Environment variables do not affect it. */
export function getSystemUserName(): string {
  try {
    return userInfo().username;
  } catch {
    // In a container, an account can have an id and no name.
    return `uid ${process.getuid?.()}`;
  }
}
