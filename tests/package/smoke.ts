// Usage: node tests/package/smoke.ts EXECUTABLE [--attended]
// Runs the desktop scenario against the real window of a built app. A script cannot control the system's dialogs and
// notifications, so those steps run only with --attended. It connects through Chromium's debugging port, because the
// fuses disable the Node inspector that Playwright's Electron launcher needs.
import { type ChildProcess, spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import type { Readable } from "node:stream";
import { chromium, type Page } from "playwright-core";
import { type DesktopDriver, runDesktopScenario } from "../electron/desktop-scenario.ts";
import { dispatchFileDrop } from "../support/chromium.ts";

const LAUNCH_TIMEOUT_MS = 60_000;
/** Makes the job long enough for a person to quit during it. */
const ATTENDED_PATIENT_COUNT = 10_000;

const executablePath = process.argv[2];
const isAttended = Boolean(process.argv[3]);
const homeDirectory = mkdtempSync(join(tmpdir(), "triptych-smoke-"));
let appProcess: ChildProcess | undefined;

async function readDebuggerUrl(stderr: Readable): Promise<string> {
  let output = "";
  for await (const [chunk] of on(stderr, "data", { close: ["end"], signal: AbortSignal.timeout(LAUNCH_TIMEOUT_MS) })) {
    output += String(chunk);
    const url = /ws:\/\/\S+(?=\s)/.exec(output)?.[0];
    if (url) return url;
  }
  throw new Error(`${executablePath} exited without printing a debugger URL. Its stderr was: ${output}`);
}

async function launchApp(): Promise<Page> {
  if (!executablePath) throw new Error("Usage: node tests/package/smoke.ts EXECUTABLE [--attended]");
  if (appProcess?.kill()) await once(appProcess, "exit");
  // With the default profile, a Triptych that is already open would hold the single-instance lock.
  const child = spawn(
    executablePath,
    ["--remote-debugging-port=0", `--user-data-dir=${join(homeDirectory, "profile")}`],
    {
      env: { ...process.env, TRIPTYCH_HOME: homeDirectory, HOME: homeDirectory, USERPROFILE: homeDirectory },
      stdio: ["ignore", "inherit", "pipe"],
    },
  );
  appProcess = child;
  const browser = await chromium.connectOverCDP(await readDebuggerUrl(child.stderr), { noDefaults: true });
  const context = browser.contexts()[0]!;
  return context.pages()[0] ?? (await context.waitForEvent("page"));
}

/** Prints `instruction`, and throws unless the tester confirms that it worked. */
async function promptTester(instruction: string): Promise<void> {
  using terminal = createInterface(process.stdin, process.stdout);
  const response = await terminal.question(`${instruction} Did that work? (y/n) `);
  if (!/^y/i.test(response)) throw new Error(`Manual step failed: ${instruction}`);
}

const manualSteps: Partial<DesktopDriver> = {
  async pickDirectory(directory, openDialog) {
    await openDialog();
    await promptTester(`Choose ${directory} in the dialog.`);
  },
  async expectNotification(text, action) {
    await Promise.all([promptTester(`Stay in this terminal until a notification says “${text}”`), action()]);
  },
  closeWindow: (button) => promptTester(`Close Triptych's window now, and choose “${button}”.`),
};

try {
  const page = await launchApp();
  const driver: DesktopDriver = {
    page,
    dropDirectory: (directory) => dispatchFileDrop(page, directory),
    relaunch: launchApp,
    ...(isAttended && manualSteps),
  };
  const patientCount = isAttended ? ATTENDED_PATIENT_COUNT : undefined;
  const completedSteps = await runDesktopScenario(driver, homeDirectory, patientCount);
  console.log(`Passed: ${completedSteps.join(", ")}.`);
} finally {
  appProcess?.kill();
}
