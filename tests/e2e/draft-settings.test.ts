import { join } from "node:path";
import { expect, test } from "vitest";
import { AppDriver } from "../support/app-driver.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { writeTempFiles } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

test("keeps draft settings across a reload and Close study, and shows validation errors at their fields", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  await app.createStudyWithNotes("Ward", generateLabelledNotes(60));
  await app.openScreen("Models");
  await app.dropPath(createTinyEncoder());
  await app.waitForText("Added tiny-bert");
  await app.dropPath(join(writeTempFiles({ "notes.gguf": "text" }), "notes.gguf"));
  await app.openScreen("Summarize");
  await app.clickButton("Show details");
  await app.waitForText("is not a GGUF language model");

  await app.openScreen("Summarize");
  await page.getByText("Advanced").click();
  await app.fillField("Maximum summary length", "0");
  await app.waitForText(/^Must be at least 1; got 0\.$/);
  await app.clickButton(/^Summarize/);
  await app.waitForText("“Maximum summary length” is not valid. Must be at least 1; got 0.");
  await page.getByText("Aspects and prompts").click();
  await app.fillField("Custom aspect", "Merged");
  await app.waitForText("That name belongs to another input.");
  await app.checkAccessibility("validation-errors", 1100);
  await app.fillField("Maximum summary length", "64");
  for (const title of ["Idées suicidaires", "睡眠"]) {
    await app.fillField("Custom aspect", title);
    await app.clickButton("Add");
  }
  const leadInField = page.getByLabel("Text before the note");
  await leadInField.fill("");
  await leadInField.pressSequentially("Read this note.");
  await page.reload();
  await page.getByText("Aspects and prompts").click();
  expect(await leadInField.inputValue()).toBe("Read this note.");
  await app.clickButton("Summarize 60 notes");
  await page.getByRole("heading", { name: "Idées suicidaires" }).waitFor();

  await app.clickButton("Restore defaults");
  await app.clickButton("Restore");
  await page.getByLabel("睡眠", { exact: true }).waitFor({ state: "detached" });
  await app.clickButton("Restore last used");
  await app.clickButton("Restore");
  await expect.poll(() => leadInField.inputValue()).toBe("Read this note.");

  await app.clickButton("Rate a random sample");
  const ratingButton = page.getByRole("group", { name: "Rating of the plain summary" }).getByRole("radio").first();
  await ratingButton.check();
  await app.waitForText("1 so far");
  await page.getByText("Advanced").click();
  await app.fillField("Maximum summary length", "32");
  await app.clickButton("Summarize 60 notes");
  await app.waitForText("0 so far");
  await expect.poll(() => ratingButton.isChecked()).toBe(false);

  await app.openScreen("Cohort");
  await app.clickButton("Build the cohort");
  await app.waitForText("Go to Summarize");
  await app.openScreen("Train");
  const encoderCheckbox = page.getByLabel(/tiny-bert/);
  await encoderCheckbox.check();
  await app.reopenStudy("Ward");
  await app.openScreen("Train");
  await expect.poll(() => encoderCheckbox.isChecked()).toBe(true);
});
