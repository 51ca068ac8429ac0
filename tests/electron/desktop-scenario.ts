// The desktop workflows that a browser cannot exercise. The scenario runs against the fake Electron, and against a real build.
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { writeSampleFiles } from "../../main/pipeline/sample/sample-tables.ts";

const PASSPHRASE = "the scenario's passphrase";
const TEXT_TIMEOUT_MS = 120_000;
const COMPLETION_NOTIFICATION = "The run has finished.";

/** Controls what is outside the page. The scenario skips each step whose optional method is absent. */
export interface DesktopDriver {
  page: Page;
  dropDirectory(directory: string): Promise<void>;
  /** Selects `directory` in the file dialog that `openDialog` opens. */
  pickDirectory?(directory: string, openDialog: () => Promise<void>): Promise<void>;
  /** Runs `action` while the window is unfocused, and expects a system notification with `text`. */
  expectNotification?(text: string, action: () => Promise<void>): Promise<void>;
  /** Closes the window, and clicks `button` in the confirmation box. */
  closeWindow?(button: "Keep running" | "Stop and quit"): Promise<void>;
  /** Ends the app if it is still running, and starts it again. */
  relaunch(): Promise<Page>;
}

/** Returns the names of the completed steps. A larger `patientCount` makes the job long enough for a person to quit during it. */
export async function runDesktopScenario(
  driver: DesktopDriver,
  workDirectory: string,
  patientCount?: number,
): Promise<string[]> {
  let { page } = driver;
  const completedSteps = ["launch"];
  const clickButton = (name: string | RegExp) => page.getByRole("button", { name, exact: true }).last().click();
  const waitForText = (text: string | RegExp) => page.getByText(text).first().waitFor({ timeout: TEXT_TIMEOUT_MS });
  const submitPassphrase = async (button: string) => {
    await page.getByLabel("Passphrase").fill(PASSPHRASE);
    await clickButton(button);
  };

  const extractDirectory = join(workDirectory, "extract");
  await writeSampleFiles(extractDirectory, patientCount);
  await waitForText("Try the sample study");
  await driver.dropDirectory(extractDirectory);
  await page.getByLabel("Name").fill("Scenario");
  const studiesDirectory = (await page.getByLabel("Location").getAttribute("placeholder"))!;
  await page.getByLabel("Confirm passphrase").fill(PASSPHRASE);
  await page.getByLabel("Passphrase", { exact: true }).fill(PASSPHRASE);
  await clickButton("Create study");
  await clickButton("I have written it down");
  await clickButton("Import");
  await waitForText(/Read [\d,]+ notes/);
  completedSteps.push("drop");

  await clickButton("Run everything");
  await clickButton("Start");
  await page.getByRole("button", { name: "Pause" }).waitFor();
  if (driver.closeWindow) {
    await driver.closeWindow("Keep running");
    await driver.closeWindow("Stop and quit");
    completedSteps.push("quit");
  }
  page = await driver.relaunch();
  await clickButton(/^Scenario/);
  await submitPassphrase("Open");
  await waitForText("Progress is saved. Remaining");
  completedSteps.push("resume");

  const finishWhileLocked = async () => {
    await clickButton("Resume");
    await page.getByRole("link", { name: "Backup and security" }).click();
    await clickButton("Lock now");
    await waitForText("Scenario is locked");
    await waitForText(COMPLETION_NOTIFICATION);
  };
  await (driver.expectNotification?.(COMPLETION_NOTIFICATION, finishWhileLocked) ?? finishWhileLocked());
  await submitPassphrase("Unlock");
  // Throws if the report was not written.
  statSync(join(studiesDirectory, "Scenario report/report.pdf"));
  completedSteps.push("lock", ...(driver.expectNotification ? ["notification"] : []), "report");

  if (driver.pickDirectory) {
    const backupDirectory = join(workDirectory, "backups");
    mkdirSync(backupDirectory);
    await driver.pickDirectory(backupDirectory, () => clickButton("Back up…"));
    await waitForText("Backed up to");
    completedSteps.push("dialog");
  }
  return completedSteps;
}
