import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { AppDriver } from "../support/app-driver.ts";
import { PASSPHRASE } from "../support/cli.ts";
import { writeTempFiles } from "../support/temp-files.ts";

/** Inserted into notes and a file name, where it must be shown as plain text. */
const HTML_PAYLOAD = "<img src=x onerror=alert(1)>";

test("runs every step from an empty study to scoring, and marks the steps stale after a new import", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const { notes, admissions } = generateSampleTables();
  for (const note of notes) note.text = note.text.replace("The patient is", `${HTML_PAYLOAD} The patient is`);
  notes[5]!.text = "";
  const extractDirectory = writeTempFiles({
    "notes.csv": notes,
    "admissions.csv": admissions,
    [`${HTML_PAYLOAD}.png`]: "x",
  });

  await app.waitForText("None yet");
  await app.checkAccessibility("welcome");
  const parentDirectory = await app.createStudy("Ward 4", { checksAccessibility: true });
  await app.checkAccessibility("import-empty");
  await app.dropPath(extractDirectory);
  await app.waitForText("extract/admissions.csv");
  await app.checkAccessibility("import-preview");
  await app.clickButton("Import");
  await app.waitForText(`extract/${HTML_PAYLOAD}.png`);
  await app.waitForText("The note is empty.");
  await app.checkAccessibility("import");

  await app.clickButton("Go to Cohort");
  await app.waitForText("Readmission rule");
  await app.checkAccessibility("cohort-rules");
  await app.clickButton("Build the cohort");
  await app.waitForText("Synthetic South");
  await app.waitForText("Readmitted after");
  await app.checkAccessibility("cohort", 1900);

  await app.clickButton("Go to Summarize");
  await page.getByText("Aspects and prompts").click();
  await app.clickButton("Medications");
  await app.checkAccessibility("aspects", 1200);
  await page.getByText("Aspects and prompts").click();
  await app.clickButton(/^Summarize \d+ notes/);
  const notePane = page.getByLabel("Note text");
  const summariesPane = page.getByLabel("Summaries of the note");
  await summariesPane.getByText(HTML_PAYLOAD).first().waitFor();
  await notePane.getByText(HTML_PAYLOAD).waitFor();
  expect(await page.locator("main img").count()).toBe(0);
  await app.clickButton("Rate a random sample");
  await summariesPane.getByRole("button", { name: "was discharged on hospital day" }).first().click();
  await notePane.locator("mark", { hasText: "was discharged on hospital day" }).waitFor();
  await page.getByLabel("Minor errors").first().check();
  await app.waitForText("1 so far");
  await app.checkAccessibility("summarize", 1300);

  await app.clickButton("Go to Train");
  await app.checkAccessibility("train-empty", 1000);
  await app.clickButton("Start training");
  await app.waitForText("Trained combined");
  await app.checkAccessibility("train");

  await app.clickButton("Go to Evaluate");
  // The evaluation that the screen starts does not disable the export.
  await app.waitForText(/Evaluating on the test split|Do summaries beat the full note/);
  expect(await page.getByRole("button", { name: "Export report" }).isEnabled()).toBe(true);
  await app.clickButton("Export report");
  await app.waitForText("Report exported to");
  await app.waitForText("Do summaries beat the full note?");
  await app.checkAccessibility("findings");
  for (const tab of ["Performance", "Selected model"]) {
    await app.clickButton(tab);
    await page.locator("figure").first().scrollIntoViewIfNeeded();
    await page.locator("figure svg").first().waitFor();
    await app.checkAccessibility(tab.toLowerCase().replaceAll(" ", "-"), 1300);
  }
  await app.clickButton("Model coefficients");
  await app.waitForText("Odds ratios of the coded fields");
  await app.checkAccessibility("coefficients", 1900);
  expect(readFileSync(join(parentDirectory, "Ward 4 report/report.html"), "utf8")).toMatch(
    /Performance by model and input[^]*Medications[^]*ratings of a random sample/,
  );

  await app.openScreen("Review");
  await app.waitForText("Strongest phrases");
  await app.checkAccessibility("review-phrases", 1300);
  await app.clickButton("Errors");
  await app.waitForText("How the risk adds up");
  expect(await page.locator("main img").count()).toBe(0);
  await app.checkAccessibility("review-errors", 1300);
  await app.clickButton("Compare");
  await app.clickButton("Compare runs");
  await app.waitForText("Joint (A) against History (B)");

  await app.openScreen("Score");
  await app.checkAccessibility("score-empty");
  const newNotes = notes.slice(10, 30).map(({ note_id, text }) => ({ note_id, text, site: "Synthetic North" }));
  await app.dropPath(writeTempFiles({ "new.csv": newNotes }));
  await app.waitForText("Review the files and columns");
  await app.checkAccessibility("score-preview");
  await app.clickButton("Score");
  await app.waitForText("Follow-up list 1");
  await page
    .getByLabel(/^Contacted, patient/)
    .first()
    .selectOption("Yes");
  await page.locator(".follow-up td:last-child small").waitFor();
  await app.checkAccessibility("score", 1000);

  await app.openScreen("Import");
  await app.dropPath(writeTempFiles({ "correction.csv": [{ ...notes[0], text: "Corrected." }] }));
  await app.clickButton("Import");
  await app.waitForText("Stale · Train again");
  await app.openScreen("Score");
  await app.waitForText("The models have changed since the last batch was scored");
  await app.openScreen("Train");
  await app.waitForText("an import has changed the data");
  await app.checkAccessibility("train-stale");
  await app.openScreen("Evaluate");
  await app.waitForText("The results are stale");
  await app.checkAccessibility("evaluate-stale");

  await app.clickButton("Close study");
  await app.clickButton(/Ward 4/);
  await app.fillField("Passphrase", "wrong");
  await app.clickButton("Open");
  await app.waitForText("The passphrase is wrong");
  await app.checkAccessibility("wrong-passphrase");
  await app.fillField("Passphrase", PASSPHRASE);
  await app.clickButton("Open");
  await app.waitForText("Stale · Build it again");
});
