// Tests the built shell, preload script and renderer against the real engine. Only the `electron` module is a fake.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import type { MenuItemConstructorOptions } from "electron";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test, type TestContext, vi } from "vitest";
import { BROWSER_ARGUMENTS, dispatchFileDrop, findChromium } from "../support/chromium.ts";
import { PROJECT_ROOT, skipOrFail } from "../support/prerequisites.ts";
import { createTempDirectory } from "../support/temp-files.ts";
import { type DesktopDriver, runDesktopScenario } from "./desktop-scenario.ts";
import { createMainModule, FakeDesktop } from "./fake/main-module.ts";

function runNpmBinary(name: string, ...args: string[]) {
  return promisify(execFile)("npm", ["exec", "--", name, ...args], {
    cwd: PROJECT_ROOT,
    shell: process.platform === "win32",
  });
}

const buildRoot = mkdtempSync(join(tmpdir(), "triptych-shell-"));
beforeAll(async () => {
  for (const name of ["main", "node_modules"]) symlinkSync(join(PROJECT_ROOT, name), join(buildRoot, name), "junction");
  await runNpmBinary("electron-vite", "build", "--outDir", join(buildRoot, "out"));
});
afterAll(() => rmSync(buildRoot, { recursive: true }));

/** Returns functions that start the built shell; `launchApp` also waits for its page. Any error that a FakeDesktop records fails the test. */
async function createAppLauncher(skip: TestContext["skip"]) {
  const executablePath = findChromium() ?? skipOrFail(skip, "Chromium is not on the PATH");
  const browser = await chromium.launch({ executablePath, args: BROWSER_ARGUMENTS });
  const desktops: FakeDesktop[] = [];
  onTestFinished(async ({ task }) => {
    for (const { window, messageBoxResponses } of desktops) {
      if (window && task.result?.state === "fail") console.error(await (await window.page).innerText("body"));
      messageBoxResponses.push("Stop and quit");
      window?.close();
    }
    await browser.close();
    expect(desktops.flatMap(({ errors }) => errors)).toEqual([]);
  });
  for (const name of ["HOME", "USERPROFILE"]) vi.stubEnv(name, createTempDirectory());
  vi.stubEnv("TRIPTYCH_NODE", process.execPath);
  const startShell = async () => {
    const desktop = new FakeDesktop();
    const electron = createMainModule(desktop, browser);
    desktops.push(desktop);
    vi.resetModules();
    vi.doMock("electron", () => electron);
    await import(join(buildRoot, "out/main/main.js"));
    return { desktop, electron };
  };
  const launchApp = async () => {
    const { desktop, electron } = await startShell();
    const window = await vi.waitUntil(() => desktop.window, { timeout: 30_000 });
    return { desktop, electron, window, page: await window.page };
  };
  return { startShell, launchApp };
}

function clickMenuItem({ menu }: FakeDesktop, label: string): void {
  const items = menu.flatMap(({ submenu }) => (submenu ?? []) as MenuItemConstructorOptions[]);
  const onClick = items.find((item) => item.label === label)?.click as (() => void) | undefined;
  if (!onClick) throw new Error(`The menu has no clickable item with the label "${label}".`);
  onClick();
}

test("the fake module type-checks against Electron's declarations", async () => {
  expect((await runNpmBinary("tsc", "-p", import.meta.dirname)).stdout).toBe("");
});

test("exports a report from a dropped directory, across a quit during a job, a lock and a file dialog", async ({
  skip,
}) => {
  const { launchApp } = await createAppLauncher(skip);
  let app = await launchApp();
  const driver: DesktopDriver = {
    page: app.page,
    async dropDirectory(directory) {
      await app.window.sendToRenderer({ draggedPathsByName: { [basename(directory)]: directory } });
      await dispatchFileDrop(app.page, directory);
    },
    async pickDirectory(directory, openDialog) {
      app.desktop.openDialogResponses.push([directory]);
      await openDialog();
      await expect.poll(() => app.desktop.openDialogCalls[0]?.properties).toContain("openDirectory");
    },
    async expectNotification(text, action) {
      app.window.hasFocus = false;
      await action();
      await expect.poll(() => app.desktop.notifications).toEqual([text]);
      await expect.poll(() => app.desktop.powerSaveBlockerIds.size).toBe(0);
    },
    async closeWindow(button) {
      await expect.poll(() => app.desktop.powerSaveBlockerIds.size).toBe(1);
      app.desktop.messageBoxResponses.push(button);
      app.window.close();
      expect(app.desktop.messageBoxResponses).toEqual([]);
      await expect.poll(() => app.desktop.hasQuit).toBe(button === "Stop and quit");
    },
    async relaunch() {
      await expect.poll(() => app.desktop.powerSaveBlockerIds.size).toBe(0);
      app = await launchApp();
      return app.page;
    },
  };
  const completedSteps = await runDesktopScenario(driver, createTempDirectory());
  expect(completedSteps).toEqual(["launch", "drop", "quit", "resume", "lock", "notification", "report", "dialog"]);

  await app.page.getByRole("link", { name: /^Evaluate/ }).click();
  await app.page.getByRole("button", { name: "Show in folder" }).click();
  await expect.poll(() => app.desktop.revealedPaths.join()).toContain("Scenario report");
});

test("handles menu commands, reloads a crashed page, and locks the study when the screen locks", async ({ skip }) => {
  const { launchApp } = await createAppLauncher(skip);
  const { desktop, electron, window, page } = await launchApp();
  const waitForText = (text: string | RegExp) => page.getByText(text).first().waitFor();
  expect(window.options.webPreferences).toMatchObject({
    sandbox: true,
    contextIsolation: true,
    nodeIntegration: false,
  });
  await waitForText("Try the sample study");
  clickMenuItem(desktop, "Model Library");
  await page.getByRole("button", { name: "Add an encoder" }).click();
  await expect.poll(() => desktop.openDialogCalls.length).toBe(1);
  await page.getByRole("button", { name: "Back" }).click();
  await page.getByRole("button", { name: /Try the sample study/ }).click();
  await waitForText(/Read [\d,]+ notes/);

  window.webContents.emit("render-process-gone", {}, { reason: "crashed" });
  await page.waitForEvent("load");
  await waitForText("Synthetic data");
  electron.powerMonitor.emit("lock-screen");
  await waitForText("sample is locked");
  clickMenuItem(desktop, "Close Study");
  await waitForText("Try the sample study");
  electron.app.quit();
  expect(desktop.hasQuit).toBe(true);
  expect(desktop.errorBoxTitles).toEqual([]);
});

test("shows an error box and quits when the engine cannot start", async ({ skip }) => {
  const { startShell } = await createAppLauncher(skip);
  vi.stubEnv("TRIPTYCH_NODE", join(createTempDirectory(), "missing"));
  const { desktop } = await startShell();
  await expect
    .poll(() => ({ errorBoxTitles: desktop.errorBoxTitles, hasQuit: desktop.hasQuit }))
    .toEqual({ errorBoxTitles: ["Triptych's engine cannot run"], hasQuit: true });
});
