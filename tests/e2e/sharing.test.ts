import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AppDriver } from "../support/app-driver.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { createTempDirectory } from "../support/temp-files.ts";

test("pauses and restarts the evaluation, and applies the follow-up capacity that the user sets", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  await app.createStudyWithNotes("East", generateLabelledNotes(300, { signal: 0.7 }));
  await app.openScreen("Cohort");
  await app.clickButton("Build the cohort");
  await app.waitForText("300 eligible notes");
  // Combining and the protocol need no current results.
  await app.openScreen("Evaluate");
  await app.waitForText("Multi-site study");
  await app.openScreen("Train");
  await app.clickButton("Start training");
  await app.waitForText("Go to Evaluate");
  await app.pauseNextJob();
  await app.clickButton("Go to Evaluate");
  await app.waitForText("The evaluation was paused.");
  await app.clickButton("Evaluate on the test split");
  await app.clickButton("Results");
  await app.fillField("Follow-up capacity (% of discharges)", "35");
  await app.clickButton("Apply");
  await app.waitForText("Following up the 35% of discharges");
  await app.checkAccessibility("results", 1300);
});

test("one site exports its protocol, another loads it, and their reports are combined", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  const sharedDirectory = createTempDirectory();
  const openRunDialogForSite = async (site: string) => {
    await app.createStudyWithNotes(site, generateLabelledNotes(300, { site, signal: 0.7 }));
    await app.clickButton("Run everything");
  };
  const runAndExportReport = async (site: string) => {
    await app.clickButton("Start");
    await app.waitForText("Report exported to");
    await app.choosePath("Export to…", join(sharedDirectory, site));
    await app.waitForText(join(sharedDirectory, site, "report.html"));
    await app.page.getByText("Multi-site study").click();
  };

  await openRunDialogForSite("East");
  await app.page.getByRole("checkbox", { name: /^SVM/ }).uncheck();
  await runAndExportReport("East");
  await app.choosePath("Export protocol", sharedDirectory);
  await app.waitForText("Saved as");
  await app.clickButton("Close study");

  await openRunDialogForSite("West");
  await app.choosePath("Load protocol…", join(sharedDirectory, "protocol.json"));
  await runAndExportReport("West");
  await app.choosePath("Combine site results", sharedDirectory);
  await app.waitForText("Wrote report.html");
  await app.clickButton("Close study");

  expect(readFileSync(join(sharedDirectory, "West/results.json"), "utf8")).not.toContain("svm");
  expect(readFileSync(join(sharedDirectory, "combined report/report.html"), "utf8")).toContain("Over 2 sites");
});
