import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Page } from "playwright-core";

const EXECUTABLE_NAMES = ["chromium", "chromium-browser", "google-chrome"];

export const BROWSER_ARGUMENTS = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];

/** Returns TRIPTYCH_CHROMIUM if it is set, or else the first Chromium executable on the PATH. */
export function findChromium(): string | undefined {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const candidates = EXECUTABLE_NAMES.flatMap((name) => directories.map((directory) => join(directory, name)));
  return process.env.TRIPTYCH_CHROMIUM ?? candidates.find((path) => existsSync(path));
}

/** Drags `path` in from the page's corner and drops it on another element, with trusted events as from the operating system. */
export async function dispatchFileDrop(page: Page, path: string): Promise<void> {
  const session = await page.context().newCDPSession(page);
  const data = { items: [], files: [path], dragOperationsMask: 1 };
  await session.send("Input.dispatchDragEvent", { type: "dragEnter", x: 1, y: 1, data });
  await session.send("Input.dispatchDragEvent", { type: "dragOver", x: 1, y: 1, data });
  await session.send("Input.dispatchDragEvent", { type: "drop", x: 700, y: 400, data });
}
