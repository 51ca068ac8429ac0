import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AppDriver } from "../support/app-driver.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { createTempDirectory } from "../support/temp-files.ts";

const NEW_PASSPHRASE = "a new secret";

test("locks a study, replaces its passphrase and recovery key, backs it up, runs the system check and restores it", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  await app.createStudyWithNotes("Ward", generateLabelledNotes(30));
  await app.openScreen("Notes");
  await app.waitForText(/relapse|stable/);
  await app.openScreen("Backup and security");
  await app.clickButton("Lock now");
  await page.evaluate("location.hash = 'notes'");
  await app.waitForText("Ward is locked");
  expect(await page.content()).not.toMatch(/relapse|East-n/);
  await page.reload();
  await app.waitForText("Ward is locked");
  await app.checkAccessibility("locked");
  await app.fillField("Passphrase", app.recoveryKey);
  await app.clickButton("Unlock");

  await app.openScreen("Backup and security");
  await app.clickButton("Change passphrase");
  await app.fillField("Current passphrase", app.recoveryKey);
  await app.fillField("New passphrase", NEW_PASSPHRASE);
  await app.fillField("Confirm passphrase", NEW_PASSPHRASE);
  await app.clickButton("Change");
  await app.waitForText(/The passphrase was changed.*recovery key .* still works/);

  await app.clickButton("New recovery key");
  await app.fillField("Current passphrase", NEW_PASSPHRASE);
  await app.clickButton("Generate key");
  const newRecoveryKey = await page.locator("dialog code").innerText();
  await page.reload();
  await app.waitForText(newRecoveryKey);
  await app.checkAccessibility("recovery-key-replaced");
  await app.clickButton("I have written it down");
  await app.waitForText("The old one no longer works");
  await app.clickButton("Close");

  const exportDirectory = createTempDirectory();
  await app.choosePath("Back up…", exportDirectory);
  await app.waitForText("Backed up to");
  await app.choosePath("Export log", exportDirectory);
  await app.waitForText("Saved as");
  expect(readFileSync(join(exportDirectory, "Ward audit.csv"), "utf8")).toContain("view,note East-n0");
  await app.clickButton("Verify log");
  await app.waitForText("The audit log is intact");
  await app.checkAccessibility("security", 900);

  await app.openScreen("Help");
  await app.clickButton("Run system check");
  await app.waitForText("An encrypted study can be written");
  await app.checkAccessibility("help", 1000);
  await app.clickButton("Command line");
  await app.checkAccessibility("help-tables", 1000);

  await app.openScreen("Backup and security");
  await app.clickButton("Lock now");
  await app.waitForText("Ward is locked");
  await app.clickButton("Close study");
  await app.clickButton("Restore");
  await app.fillField("Backup folder", globSync(join(exportDirectory, "*.triptych"))[0]!);
  await app.fillField("Location", createTempDirectory());
  await app.fillField("Passphrase", NEW_PASSPHRASE);
  await app.clickButton("Restore");
  await app.waitForText(/Ward restored/);
  await app.waitForText("Done · 30 notes");
});
