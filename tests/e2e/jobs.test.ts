import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getLibraryDirectory } from "../../main/models/library.ts";
import { AppDriver } from "../support/app-driver.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { writeTempFiles } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

test("a job survives a reload and navigation, resumes after a pause, and finishes while the study is locked", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  await app.createStudyWithNotes("Night", generateLabelledNotes(300));
  await app.openScreen("Models");
  await app.waitForText("The library is empty");
  await app.dropPath(await createTinyLanguageModel());
  await page.getByRole("progressbar").or(page.getByText("Added tiny.gguf")).first().waitFor();
  await page.reload();
  await app.waitForText("Added tiny.gguf");

  await app.openScreen("Summarize");
  await page.getByText("Advanced").click();
  await app.fillField("Maximum summary length", "24");
  await app.clickButton("Try 20 notes first");
  await app.waitForText("At this pace the other 280 notes will take about");
  await app.clickButton("Summarize 280 notes");
  await app.waitForText(/[1-9]\d* of 280 notes/);
  await page.reload();
  await app.waitForText(/About .* left/);
  await app.openScreen("Import");
  await app.clickButton("Pause");
  await app.waitForText("Paused.");
  const stepText = await page.getByRole("link", { name: "Summarize" }).innerText();
  const savedNoteCount = Number(/(\d+) of 300/.exec(stepText)?.[1]);
  expect(savedNoteCount).toBeGreaterThan(0);
  await app.openScreen("Summarize");
  await page.getByText("Advanced").click();
  await app.fillField("Maximum summary length", "32");
  await app.waitForText("Maximum summary length: 24 (now 32)");
  await app.checkAccessibility("paused");
  await app.fillField("Maximum summary length", "24");
  await app.openScreen("Notes");
  await app.fillField("Search", "relapse");
  await page.locator("mark").first().waitFor();
  await app.openScreen("Backup and security");

  await app.clickButton("Resume");
  await app.waitForText(/About .* left/);
  await page.evaluate("notifications.length = 0");
  await app.clickButton("Lock now");
  await app.waitForText("The run has finished.");
  await expect.poll(() => page.evaluate("notifications")).toEqual(["The run has finished."]);
  await app.fillField("Passphrase", app.recoveryKey);
  await app.clickButton("Unlock");
  await app.openScreen("Summarize");
  await app.waitForText(`${savedNoteCount} had summaries already`);
  await app.waitForText("Done · 300 notes");

  await app.openScreen("Models");
  await app.clickButton("Remove tiny.gguf");
  await app.clickButton("Remove");
  await app.waitForText("The library is empty");
  await app.openScreen("Summarize");
  await app.waitForText("is no longer on this machine");
  expect(await page.getByLabel("Built-in extractive summarizer").isChecked()).toBe(true);
});

test("the model library adds, verifies and removes a model, and rejects an invalid file", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  const addModel = async (buttonName: string, path: string) => {
    await app.clickButton(buttonName);
    await app.fillField("Path", path);
    await app.checkAccessibility("path-picker");
    await app.clickButton("Choose");
  };
  await app.clickButton("Models");
  await addModel("Add a language model", join(writeTempFiles({ "notes.gguf": "text" }), "notes.gguf"));
  await app.waitForText("is not a GGUF language model");
  await addModel("Add an encoder", createTinyEncoder());
  await app.waitForText(/needs about/);
  await app.clickButton("Verify checksum");
  await app.waitForText("The files match their checksum");
  await app.checkAccessibility("models");
  writeFileSync(join(getLibraryDirectory(), "tiny-bert/vocab.txt"), "corrupted");
  await app.clickButton("Verify checksum");
  await app.waitForText("does not match its checksum");
  await app.clickButton("Remove tiny-bert");
  await app.clickButton("Remove");
  await app.waitForText("The library is empty");
});
