import { expect, test } from "vitest";
import { AppDriver } from "../support/app-driver.ts";
import { writeTempFiles } from "../support/temp-files.ts";

const NOTICE =
  "If you have thoughts of harming yourself, telephone the crisis line at any hour. Keep the number where you can find it, " +
  "and give it to a friend. Remove spare medicines from your home before you return to it.";

/** Of 60 patients, 15 return by plan and 15 in an emergency. */
function generateExtract() {
  const stays = [];
  const notes = [];
  for (let index = 0; index < 60; index++) {
    const month = `2021-${String(1 + (index % 12)).padStart(2, "0")}`;
    const createStay = (encounterId: string, day: number, type: string) => ({
      encounter_id: encounterId,
      patient_id: `p${index}`,
      admit_time: `${month}-${day}`,
      discharge_time: `${month}-${day + 2}`,
      admission_type: type,
    });
    stays.push(createStay(`e${index}`, 10, "Emergency"));
    if (index < 30) stays.push(createStay(`r${index}`, 20, index < 15 ? "Elective" : "Emergency"));
    const amendment = index % 5 === 0 ? "\n\nRecord released to outside facility." : "";
    notes.push({
      note_id: index,
      encounter_id: `e${index}`,
      text: `Settled in bed ${index}.\n\n${NOTICE}${amendment}`,
    });
  }
  return { "stays.csv": stays, "notes.csv": notes };
}

test("the Cohort screen asks for the outcome, excludes text, and holds back rules that are not built", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  await app.createStudy("Planned");
  await app.dropPath(writeTempFiles(generateExtract()));
  await app.clickButton("Import");
  await app.waitForText("Read 60 notes");
  await app.openScreen("Cohort");
  await app.clickButton("Build the cohort");
  await app.waitForText("Should planned readmissions count?");
  await app.checkAccessibility("outcome-question");
  await app.clickButton("Count unplanned readmissions only");
  await app.waitForText(/^30-day unplanned readmission by the standard rule/);

  await app.clickButton("Skip boilerplate");
  await app.waitForText(/Skipping them saves/);
  await app.fillField("Phrase or heading", "record released");
  await app.clickButton("Exclude");
  await app.waitForText("Excluded from 11 notes");
  await app.checkAccessibility("excluded-text", 2600);

  await page.getByText("Edit the rules").click();
  await app.fillField("Readmission window", "90");
  await app.waitForText("These rules are not built yet");
  expect(await page.getByText("Cohort flow").count()).toBe(0);
  await app.checkAccessibility("unbuilt-rules");
  await app.openScreen("Train");
  expect(await page.getByRole("button", { name: "Start training" }).isDisabled()).toBe(true);
  await app.clickButton("Discard the changes");
  await page.getByRole("button", { name: "Start training", disabled: false }).waitFor();
});
