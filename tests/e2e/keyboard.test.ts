// With TRIPTYCH_SCREENSHOTS set, the screenshots named "guide-*-light.png" are the images of docs/pictures.
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { AppDriver } from "../support/app-driver.ts";
import { PASSPHRASE } from "../support/cli.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";

const MAX_TAB_PRESSES = 150;
const GUIDE_VIEWPORT_HEIGHT = 800;
const TRAINING_PATIENT_COUNT = 640;
const SCORING_PATIENT_COUNT = 50;

/** Runs in the page. */
function hasVisibleFocusRing(element: Element): boolean {
  const { outlineStyle, outlineWidth } = getComputedStyle(element);
  const { bottom, top } = element.getBoundingClientRect();
  return outlineStyle !== "none" && parseFloat(outlineWidth) >= 2 && bottom > 0 && top < innerHeight;
}

/** Operates the page without the mouse, and asserts that each control is reachable and shows its focus. */
class KeyboardDriver {
  readonly #page: Page;

  constructor(page: Page) {
    this.#page = page;
  }

  async tabTo(role: Parameters<Page["getByRole"]>[0], name: string | RegExp, key = "Tab"): Promise<void> {
    const target = this.#page
      .locator("dialog:modal, body:not(:has(dialog:modal))")
      .getByRole(role, { name, exact: true, ...(role === "button" && { disabled: false }) })
      .first();
    let handle = (await target.elementHandle())!;
    for (let pressCount = 0; ; pressCount++) {
      const { isFocused, isConnected } = await handle.evaluate((element) => ({
        isFocused: element === document.activeElement,
        isConnected: element.isConnected,
      }));
      if (isFocused) break;
      expect(pressCount, `${name} is not reachable with ${key}`).toBeLessThan(MAX_TAB_PRESSES);
      // A query's result can replace the element meanwhile.
      if (isConnected) await this.#page.keyboard.press(key);
      else handle = (await target.elementHandle())!;
    }
    expect(await handle.evaluate(hasVisibleFocusRing), `${name} has no visible focus ring`).toBe(true);
  }

  async pressButton(name: string | RegExp): Promise<void> {
    await this.tabTo("button", name);
    await this.#page.keyboard.press("Enter");
  }

  async typeInto(label: string, text: string): Promise<void> {
    await this.tabTo("textbox", label);
    await this.#page.keyboard.insertText(text);
  }

  async openScreen(title: string): Promise<void> {
    await this.tabTo("link", new RegExp(`^${title}`), "Shift+Tab");
    await this.#page.keyboard.press("Enter");
    await this.#page.locator("h1:focus", { hasText: title }).waitFor();
  }

  async chooseDirectory(path: string): Promise<void> {
    await this.pressButton("Choose a folder");
    await this.typeInto("Path", path);
    await this.#page.keyboard.press("Enter");
  }
}

/** Writes the sample cohort as two extracts with different patients, and returns their directories. */
function writeExtracts() {
  const { notes, admissions } = generateSampleTables(TRAINING_PATIENT_COUNT + SCORING_PATIENT_COUNT);
  const writeExtract = (name: string, includesPatient: (patientNumber: number) => boolean) => {
    const isIncluded = (row: { patient_id: string }) => includesPatient(Number(/\d+/.exec(row.patient_id)?.[0]));
    return writeTempFiles(
      { "notes.csv": notes.filter(isIncluded), "admissions.csv": admissions.filter(isIncluded) },
      name,
    );
  };
  return {
    trainingDirectory: writeExtract("extract", (patientNumber) => patientNumber <= TRAINING_PATIENT_COUNT),
    scoringDirectory: writeExtract("week", (patientNumber) => patientNumber > TRAINING_PATIENT_COUNT),
  };
}

test("a dialog that is dismissed and reopened within one frame stays open", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  for (const dismissCall of ["requestClose()", "querySelector('.actions button').click()"]) {
    await app.clickButton(/^New study/);
    await app.fillField("Name", "Dismissed");
    await page.evaluate(`(async () => {
      await document.querySelector("dialog").${dismissCall};
      document.activeElement.click();
    })()`);
    await app.waitForFrame();
    expect(await page.locator("dialog[open]").count()).toBe(1);
    expect(await page.getByLabel("Name").inputValue()).toBe("");
    await page.keyboard.press("Escape");
    expect(await page.locator("dialog").count()).toBe(0);
  }
});

test("every screen works by keyboard, from a new study to a printed list", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const keyboard = new KeyboardDriver(page);
  const { trainingDirectory, scoringDirectory } = writeExtracts();

  await keyboard.pressButton(/^New study/);
  await page.keyboard.press("Escape");
  await keyboard.pressButton(/^New study/);
  await keyboard.typeInto("Name", "Synthetic wards");
  await keyboard.typeInto("Location", createTempDirectory());
  await keyboard.typeInto("Passphrase", PASSPHRASE);
  await keyboard.typeInto("Confirm passphrase", PASSPHRASE);
  await page.keyboard.press("Enter");
  await app.waitForText("Your recovery key");
  await keyboard.pressButton("I have written it down");
  await page.locator("dialog").waitFor({ state: "detached" });

  await keyboard.chooseDirectory(trainingDirectory);
  await app.waitForText("extract/admissions.csv");
  await app.saveScreenshot("guide-import", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Import");
  await keyboard.pressButton("Go to Cohort");
  await keyboard.pressButton("Build the cohort");
  await app.waitForText("Readmitted after");
  await app.saveScreenshot("guide-cohort", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Go to Summarize");
  await keyboard.pressButton(/^Summarize [\d,]+ notes/);
  await app.waitForText("Go to Train");
  await keyboard.pressButton("Rate a random sample");
  await page.getByLabel("Summaries of the note").waitFor();
  await keyboard.tabTo("radio", "Faithful");
  await page.keyboard.press("Space");
  await app.waitForText("1 so far");
  await app.saveScreenshot("guide-summarize", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Go to Train");
  await app.saveScreenshot("guide-train", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Start training");
  await keyboard.pressButton("Go to Evaluate");
  await app.waitForText("Do summaries beat the full note?");
  await app.saveScreenshot("guide-evaluate", GUIDE_VIEWPORT_HEIGHT);

  await keyboard.pressButton("Run everything");
  await app.waitForText("Report folder:");
  await app.checkAccessibility("run-everything", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Start");
  await app.waitForText("Report exported to");

  await keyboard.openScreen("Review");
  await keyboard.tabTo("button", "Exclude phrase");
  await app.saveScreenshot("guide-review", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton("Errors");
  await keyboard.tabTo("combobox", "Error");
  await keyboard.pressButton("Compare");
  await keyboard.tabTo("button", "Compare runs");

  await keyboard.openScreen("Deploy");
  await keyboard.pressButton("Freeze a model");
  await keyboard.typeInto("Name", "Spring");
  await keyboard.pressButton("Freeze");
  await app.waitForText("Model card: Spring");
  await app.saveScreenshot("guide-deploy", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.openScreen("Score");
  await keyboard.chooseDirectory(scoringDirectory);
  await app.waitForText("week/admissions.csv");
  await keyboard.pressButton("Score");
  await app.waitForText("Follow-up list 1");
  await page.evaluate("window.print = () => printCount++; window.printCount = 0");
  await app.saveScreenshot("guide-score", GUIDE_VIEWPORT_HEIGHT);
  await keyboard.pressButton(/^Print/);
  await expect.poll(() => page.evaluate("printCount")).toBe(1);
  await keyboard.tabTo("combobox", /^Contacted, patient/);
  await keyboard.pressButton("Drops and coverage");
  await keyboard.pressButton("Undo the drop of list 1");
  await page.keyboard.press("Escape");

  for (const title of ["Notes", "Models", "Backup and security", "Help"]) await keyboard.openScreen(title);
  await keyboard.tabTo("link", "Formats");
  await page.keyboard.press("Enter");
  await page.locator("h2:focus").waitFor();
  await keyboard.openScreen("Backup and security");
  await keyboard.pressButton("Lock now");
  await keyboard.typeInto("Passphrase", PASSPHRASE);
  await page.keyboard.press("Enter");

  // 150% of the default font size, as a browser's accessibility setting would apply it.
  await page.getByRole("navigation").waitFor();
  await page.evaluate("document.documentElement.style.fontSize = '24px'");
  for (const title of ["Cohort", "Summarize", "Train", "Review", "Score", "Models"]) {
    await app.openScreen(title);
    const overflowingTexts = await page.evaluate(() =>
      Array.from(document.querySelectorAll("main, nav, nav :is(a, button)"))
        .filter((element) => element.scrollWidth > element.clientWidth)
        .map(({ textContent }) => textContent.slice(0, 40)),
    );
    expect(overflowingTexts).toEqual([]);
  }
  await app.checkAccessibility("large-text", GUIDE_VIEWPORT_HEIGHT);
});
