import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getLibraryDirectory } from "../../main/models/library.ts";
import { AppDriver } from "../support/app-driver.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

async function addTinyEncoder(app: AppDriver): Promise<void> {
  await app.openScreen("Models");
  await app.dropPath(createTinyEncoder());
  await app.waitForText("Added tiny-bert");
}

test("estimates the time of each preset, shows live learning curves, and pauses and resumes fine-tuning", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  await app.createStudyWithNotes("Grid", generateLabelledNotes(300));
  await addTinyEncoder(app);
  await app.openScreen("Cohort");
  await app.clickButton("Build the cohort");
  await app.clickButton("Go to Summarize");
  await app.clickButton(/^Summarize \d+ notes/);
  await app.clickButton("Go to Train");
  await page.getByLabel("tiny-bert").check();
  await app.waitForText(/3 epochs. About/);
  await page.getByText("Advanced").click();
  await page.getByLabel("Quick").check();
  await page.reload();
  await page.getByText("Advanced").click();
  expect(await page.getByLabel("Seeds", { exact: true }).inputValue()).toBe("1");
  expect(await page.getByLabel("Epochs", { exact: true }).inputValue()).toBe("2");
  await expect.poll(() => page.getByLabel("tiny-bert").isChecked()).toBe(true);
  await app.checkAccessibility("presets", 900);

  // Enough seeds that the job is still running when the test pauses it, on any machine.
  await app.fillField("Seeds", "100");
  await app.waitForText(/100 seeds and 2 epochs. About/);
  await app.clickButton("Start training");
  await app.waitForText("Training loss");
  await app.checkAccessibility("training-progress", 900);
  await app.clickButton("Pause");
  await app.waitForText(/^Paused · \d+ runs/);
  await app.checkAccessibility("train-paused", 900);
  await app.clickButton("Resume");
  await app.clickButton("Pause");
  await app.openScreen("Models");
  await app.clickButton("Remove tiny-bert");
  await app.clickButton("Remove");
  await app.waitForText("tiny-bert is in use");
  await app.checkAccessibility("model-in-use");
  await app.clickButton("Cancel");

  await app.openScreen("Train");
  await app.clickButton("Cancel remaining jobs");
  await page.getByLabel("As in the paper").check();
  await app.clickButton("Start training");
  await app.waitForText(/Trained tiny-bert/);
  await app.clickButton("Go to Evaluate");
  await app.clickButton("Performance");
  await app.waitForText("Differences between aspects");
  await app.waitForText(/Information difference/);
  await expect.poll(() => page.locator("figure").count()).toBeGreaterThan(2);
  await app.checkAccessibility("information-difference", 1700);
});

test("Run everything uses the draft rules and ignores a double click, and a failure shows on every screen until a retry succeeds", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const startButton = page.getByRole("button", { name: "Start", exact: true });
  const parentDirectory = await app.createStudyWithNotes("Night", generateLabelledNotes(200));
  await app.openScreen("Cohort");
  await app.fillField("Readmission window", "90");
  await addTinyEncoder(app);
  await app.clickButton("Run everything");
  await app.waitForText("within 90 days of discharge");
  await startButton.dblclick();
  const reportPath = join(parentDirectory, "Night report/report.html");
  await app.waitForText(`Report exported to ${reportPath}`);
  await app.clickButton("Methods");
  await app.waitForText("Reports exported before this one: 0");
  expect(readFileSync(reportPath, "utf8")).toContain("90-day readmission");

  const vocabularyPath = join(getLibraryDirectory(), "tiny-bert/vocab.txt");
  const originalVocabulary = readFileSync(vocabularyPath);
  const viewportHeight = 800;
  await app.clickButton("Run everything");
  await page.getByLabel("tiny-bert").check();
  await app.waitForText(/1 seed and 2 epochs. About/);
  await app.checkAccessibility("run-everything-encoder", viewportHeight);
  const startBounds = (await startButton.boundingBox())!;
  expect(startBounds.y + startBounds.height).toBeLessThan(viewportHeight);
  writeFileSync(vocabularyPath, "corrupted");
  await app.clickButton("Start");
  await app.waitForText(/Train failed.*does not match its checksum/);
  await app.reopenStudy("Night");
  await app.openScreen("Evaluate");
  await app.waitForText(/Train failed.*does not match its checksum/);
  await expect.poll(() => page.getByRole("link", { name: "Train" }).innerText()).toContain("Failed");
  await app.checkAccessibility("train-failed");
  writeFileSync(vocabularyPath, originalVocabulary);
  await app.clickButton("Retry");
  await app.waitForText("Done · 37 runs");
  await app.waitForText("Report exported to");
});
