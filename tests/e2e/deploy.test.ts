import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { extractText } from "unpdf";
import { expect, test } from "vitest";
import { formatLocalDate } from "../../main/lib/calendar.ts";
import { AppDriver } from "../support/app-driver.ts";
import { PASSPHRASE, runCli } from "../support/cli.ts";
import { MODEL_PASSPHRASE } from "../support/deployment.ts";
import { createHospitalNetwork } from "../support/hospital-network.ts";
import { parseCsv, readCsv } from "../support/prerequisites.ts";
import { createTempDirectory } from "../support/temp-files.ts";

/** Prints the window to a PDF, and returns the text of each page. The PDF is kept if TRIPTYCH_SCREENSHOTS is set. */
async function printPageTexts({ page }: AppDriver, fileName: string): Promise<string[]> {
  const screenshotDirectory = process.env.TRIPTYCH_SCREENSHOTS;
  const pdf = await page.pdf({ format: "A4", path: screenshotDirectory && join(screenshotDirectory, fileName) });
  return (await extractText(new Uint8Array(pdf))).text;
}

async function importDirectory(app: AppDriver, directory: string): Promise<void> {
  await app.openScreen("Import");
  await app.dropPath(directory);
  await app.clickButton("Import");
  await app.waitForText(/This is import \d/);
}

test("freezes a model, scores new discharges, detects drift, and validates the model at another site", async ({
  skip,
}) => {
  const sourceSite = createHospitalNetwork(skip, { stays: "1400,900", drift: 0.9 });
  const externalSite = createHospitalNetwork(skip, { seed: 2, stays: "500" });
  const exportDirectory = createTempDirectory();
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const studyDirectory = join(await app.createStudy("Home"), "Home.triptych");
  await importDirectory(app, sourceSite.development);
  await app.clickButton("Run everything");
  for (const name of [/^SVM/, /^Logistic/]) await page.getByRole("checkbox", { name }).uncheck();
  await app.clickButton("Start");
  await app.waitForText("Report exported to");

  await app.openScreen("Deploy");
  await app.clickButton("Freeze a model");
  await app.fillField("Name", "Spring 2024");
  await app.clickButton("Freeze");
  await app.waitForText("Model card: Spring 2024");
  await app.checkAccessibility("deploy", 1200);
  expect(await printPageTexts(app, "model-card.pdf")).toEqual([
    expect.stringMatching(/Model card[^]*Performance[^]*Limitations/),
  ]);

  await app.openScreen("Score");
  await app.dropPath(sourceSite.later);
  await app.clickButton("Score");
  await app.waitForText("The 20 highest risks among");
  await app.checkAccessibility("follow-up-list", 1000);
  for (const pageText of await printPageTexts(app, "follow-up-list.pdf")) {
    expect(pageText).toMatch(/For research only[^]*Rank Patient Risk/);
  }
  await app.choosePath("Export to Excel", exportDirectory);
  await app.waitForText("Saved as");
  const topPatientId = await page.locator(".follow-up .link").first().innerText();
  await app.clickButton(topPatientId);
  await app.waitForText("How the risk adds up");
  await app.checkAccessibility("risk-explanation", 1000);
  await app.clickButton("Close");

  await importDirectory(app, sourceSite.later);
  await app.openScreen("Deploy");
  await app.clickButton("Monitor");
  await app.clickButton("Run monitoring");
  await app.waitForText("Calibration has drifted significantly");
  await app.checkAccessibility("monitor", 1800);
  await app.choosePath("Export report", exportDirectory);
  await app.waitForText("Wrote report.html");
  const resultsJson = readFileSync(
    join(exportDirectory, `Monitoring of Spring 2024, ${formatLocalDate()}/results.json`),
    "utf8",
  );
  expect(resultsJson).toContain('"kind": "drift"');

  await app.clickButton("Models");
  await app.clickButton("Send Spring 2024");
  await page.getByText("Review the vocabulary").click();
  await app.waitForText("homeless");
  await app.fillField("File passphrase", MODEL_PASSPHRASE);
  await app.fillField("Confirm passphrase", MODEL_PASSPHRASE);
  await app.checkAccessibility("send-model");
  await app.choosePath("Save the file…", exportDirectory);
  await app.waitForText("The file's checksum starts with");
  await app.clickButton("Close study");

  await app.createStudy("External");
  await importDirectory(app, externalSite.development);
  await app.openScreen("Deploy");
  await app.dropPath(join(exportDirectory, "Spring 2024.triptych-model"));
  await app.fillField("File passphrase", PASSPHRASE);
  await app.clickButton("Receive");
  await app.waitForText("The passphrase is wrong");
  await app.fillField("File passphrase", MODEL_PASSPHRASE);
  await app.clickButton("Receive");
  await app.waitForText("Received Spring 2024");
  await app.clickButton("Validate");
  await app.clickButton("Run validation");
  await app.waitForText("After cross-validated recalibration");
  await app.checkAccessibility("validate", 1400);
  await app.choosePath("Export report", exportDirectory);
  await app.waitForText("Wrote report.html");
  await app.clickButton("Save recalibrated model");
  await app.clickButton("Save");
  await app.waitForText("Saved the recalibrated model");
  await app.clickButton("Models");
  await app.clickButton("Activate Spring 2024 recalibrated");
  await app.waitForText("Spring 2024 recalibrated is the active model");

  const patientId = readCsv(join(externalSite.development, "notes.csv"))[0]!.patient_id!;
  await app.openScreen("Notes");
  await app.fillField("Search", patientId);
  await app.clickButton(`Remove patient ${patientId}`);
  await app.waitForText("This also deletes each frozen model");
  await app.clickButton("Remove");
  await app.waitForText("No model is active now");
  await app.openScreen("Deploy");
  await app.waitForText("removing a patient deleted Spring 2024 recalibrated");
  await app.checkAccessibility("refreeze");
  await app.clickButton("Recalibrate and freeze again");
  await app.waitForText("activated the result as Spring 2024 recalibrated");
  await app.clickButton("Validate");
  await page.getByRole("combobox", { name: "Model" }).selectOption("Spring 2024");
  await app.clickButton("Run validation");
  await app.choosePath("Export report", exportDirectory);
  await page.getByLabel("No copy of the earlier export has left this site").check();
  await app.checkAccessibility("earlier-export");
  await app.clickButton("Export");
  await app.waitForText("Wrote report.html");

  const { stdout, stderr } = await runCli(["score", studyDirectory, sourceSite.later, "--top", "3"]);
  expect(parseCsv(stdout)).toMatchObject([{ rank: "1", patient_id: topPatientId, frozen: "Spring 2024" }, {}, {}]);
  expect(stdout).not.toContain("On an earlier list");
  expect(stderr).toContain("For research only");
  expect(readdirSync(exportDirectory).filter((name) => name.endsWith(".xlsx"))).toHaveLength(1);
});
