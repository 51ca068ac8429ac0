import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AppDriver } from "../support/app-driver.ts";
import { writeTempFiles } from "../support/temp-files.ts";

test("corrects mappings in the preview, searches the notes, removes a patient and reuses the saved mappings", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const parentDirectory = await app.createStudy("Messy");
  await app.dropPath(
    writeTempFiles({
      "enc.csv":
        "PAT_ID;PAT_ENC_CSN_ID;HOSP_ADMSN_TIME;HOSP_DISCH_TIME;ADT_PAT_CLASS_C;SEP_OUTCOME\np;a;01/02/2021;05/02/2021;101;H\np;b;01/03/2021;02/03/2021;101;D\nq;c;01/02/2021;01/02/2021;102;H",
      "letters.csv":
        "NOTE_ID,PAT_ID,PAT_ENC_CSN_ID,Wortlaut\n1,p,a,Started lithium.\n2,p,b,\n3,q,c,Started sertraline.",
    }),
  );
  await app.waitForText("Resolve the warnings on this page");
  await app.waitForText("Detected layout: Epic Clarity");
  await app.checkAccessibility("import-warnings", 1100);
  await page.getByLabel("101 (2)").first().check();
  await page.getByLabel("Date format of").selectOption("dmy");
  await app.clickButton("Use as “Note text”");
  await app.clickButton("Use as “Discharge disposition”");
  await page.getByLabel("D (1 row)").selectOption("died");
  await app.checkAccessibility("unknown-codes", 1100);
  await app.clickButton("Apply, with the rest as “Any other discharge”");
  await app.waitForText("Values of SEP_OUTCOME");
  await page.reload();
  await app.waitForText("Values of SEP_OUTCOME");
  await app.checkAccessibility("answered-questions", 1500);
  await app.clickButton("Import");
  await app.waitForText("Read 2 notes and 3 encounters");
  await app.waitForText('D was interpreted as "died"');
  await app.choosePath("Export CSV", parentDirectory);
  await app.waitForText("Saved as");
  expect(readFileSync(join(parentDirectory, "Messy problems.csv"), "utf8")).toContain(
    "extract/letters.csv,3,The note is empty.",
  );

  await app.openScreen("Cohort");
  await page.getByLabel("End of data").selectOption("none");
  await app.clickButton("Build the cohort");
  await app.waitForText("Readmitted after 24 days");

  await app.openScreen("Notes");
  await app.fillField("Search", "sertra*");
  await page.locator("mark", { hasText: "sertraline" }).waitFor();
  expect(await page.getByLabel("Notes").getByRole("button").allInnerTexts()).toEqual(["3"]);
  await app.checkAccessibility("notes");
  await app.clickButton("Remove this patient");
  await app.clickButton("Remove");
  await app.waitForText("Removed the patient, with 1 note");
  await app.waitForText("No matching notes");

  await app.dropPath(writeTempFiles({ "more.csv": "NOTE_ID,PAT_ID,PAT_ENC_CSN_ID,Wortlaut\n2,p,b,Went home." }));
  await app.clickButton("Import");
  await app.waitForText("Read 1 note");

  await app.dropPath(
    writeTempFiles({ "south.csv": "encounter_id,patient_id,admit_date,discharge_date\na,s,22283,22294" }),
  );
  await app.waitForText("SAS, Stata");
  await app.checkAccessibility("day-origin");
  await app.clickButton("From 1960");
  await app.clickButton("Import");
  await app.waitForText("patient p in the study");
  await page.getByLabel("ID prefix").first().fill("South");
  await app.checkAccessibility("id-conflicts");
  await app.clickButton("Prefix the IDs");
  await app.waitForText("Read 1 stay");
});

test("re-imports a corrected file, undoes that import, and skips a removed patient until the user re-imports them", async ({
  skip,
}) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const buildStaysCsv = (rows: string[]) =>
    ["Author,Informatics,Ward,4,Form", "Spell,Who,In,Out,Sort", ...rows].join("\n");
  const dropStays = (rows: string[]) => app.dropPath(writeTempFiles({ "stays.csv": buildStaysCsv(rows) }));
  const expectReadmissionRate = async (expectedRate: string) => {
    await app.openScreen("Cohort");
    await app.clickButton("Build the cohort");
    await page.locator(".stats").getByText(expectedRate, { exact: true }).first().waitFor();
    await app.openScreen("Import");
  };
  const stayRows = [
    "a,007,2021-01-03,2021-01-14,Inpatient",
    "b,007,2021-01-24,2021-02-04,Crisis bed",
    "c,q,2021-03-01,2021-03-04,Inpatient",
    "z,r,2021-12-20,2021-12-28,Inpatient",
  ];
  const notesCsv = "note_id,patient_id,encounter_id,text\nn1,7,a,Started lithium.\nn2,q,c,Went home.";

  await app.createStudy("Corrected");
  await app.dropPath(writeTempFiles({ "stays.csv": buildStaysCsv(stayRows), "notes.csv": notesCsv }));
  await page.getByLabel("Header row").last().selectOption("2");
  await page.getByLabel(/^Spell/).waitFor();
  await page.getByLabel("CSV table of").last().selectOption("stays");
  const fieldsByColumn = { Spell: "encounter_id", Who: "patient_id", In: "admitted", Out: "discharged", Sort: "class" };
  for (const [column, field] of Object.entries(fieldsByColumn)) {
    await page.getByRole("combobox", { name: column, exact: true }).selectOption(field);
  }
  await app.waitForText("Unrecognized encounter class: “Crisis bed” (1 row)");
  await app.openScreen("Notes");
  await app.openScreen("Import");
  await app.waitForText("Unrecognized encounter class: “Crisis bed” (1 row)");
  await app.checkAccessibility("unknown-class", 1100);
  await page.getByLabel("Crisis bed (1)").first().check();
  await app.clickButton("Import");
  await app.waitForText("7 in extract/notes.csv");
  await app.clickButton("Treat as the same ID");
  await app.waitForText("Read 2 notes and 4 stays");
  await expectReadmissionRate("50.0%");

  await dropStays(stayRows.toSpliced(1, 1));
  await app.clickButton("Import");
  await app.waitForText("stay b");
  await app.checkAccessibility("missing-rows", 900);
  await page.getByRole("button", { name: "Delete missing rows" }).dblclick();
  await app.waitForText("Deleted 1 stay from the study");
  await expectReadmissionRate("0.0%");
  await app.clickButton("Undo import 2");
  await app.clickButton("Undo import");
  await app.waitForText("That restored 1 stay");
  await app.checkAccessibility("import-history");
  await expectReadmissionRate("50.0%");

  await app.openScreen("Notes");
  await app.fillField("Search", "A");
  await app.waitForText("This ID belongs to patient 007");
  await app.checkAccessibility("patient-search");
  await app.clickButton("Remove patient 007");
  await app.clickButton("Remove");
  await app.waitForText("Removed the patient, with 1 note, 2 encounters");
  await dropStays(stayRows);
  await app.clickButton("Import");
  await app.waitForText("Skipped 1 patient who was removed");
  await dropStays(stayRows);
  await page.getByLabel("Re-import removed patients").check();
  await app.clickButton("Import");
  await app.waitForText("Re-imported 1 patient who was removed");
});

test("shows and redacts label leakage, and lets the user toggle the redaction", async ({ skip }) => {
  const app = await AppDriver.launch(skip);
  const { page } = app;
  const notes = Array.from({ length: 160 }, (_, index) => {
    const isReadmitted = index % 4 === 0;
    let text = `HOSPITAL COURSE\nSettled on lithium in bed ${index}, and slept well by the second night. Home with her sister. Follow-up on 2021-03-27.`;
    if (isReadmitted) text += index % 8 === 0 ? "\n\nADDENDUM\nShe was readmitted on 2021-03-29." : " Hopeless.";
    return { note_id: `n${index}`, patient_id: index, filed: "2021-03-20", label: Number(isReadmitted), text };
  });
  await app.createStudyWithNotes("Leaky", notes);
  await app.openScreen("Cohort");
  await app.clickButton("Build the cohort");
  await app.waitForText(/^Redacted in 20 notes/);
  await page.locator("mark", { hasText: "She was readmitted on 2021-03-29." }).first().waitFor();
  await app.checkAccessibility("label-leakage", 1300);
  await page.getByRole("button", { name: "Keep", exact: true }).dblclick();
  await app.waitForText(/Not redacted in 20 notes: A readmission/);
  await page.getByRole("button", { name: "Redact", exact: true }).first().click();
  await app.waitForText(/Redacted in 20 notes: A readmission/);
  await page.getByRole("button", { name: "Go to Summarize" }).waitFor();
});
