import { join } from "node:path";
import readWorkbook from "read-excel-file/node";
import { expect, test } from "vitest";
import writeWorkbook from "write-excel-file/node";
import { readContactFile } from "../../main/deployment/contacts/contact-file.ts";
import { listContacts } from "../../main/deployment/contacts/contact-repository.ts";
import { importContacts } from "../../main/deployment/contacts/record-contacts.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { buildFollowUpList } from "../../main/report/deployment/follow-up-list.ts";
import { assignPassThroughHeaders } from "../../main/report/deployment/list-columns.ts";
import { writeListWorkbook } from "../../main/report/deployment/list-workbook.ts";
import { runScore } from "../support/deployment.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";

const PATIENT_IDS = ["007", "=B", "C", "D"];
const BATCH_FILES = {
  "notes.csv": PATIENT_IDS.map((id) => ({
    note_id: `n${id}`,
    patient_id: id,
    site: "East",
    text: `relapse calm ${id}.`,
  })),
};

async function createStudyWithList(): Promise<StageRunner> {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(80) });
  await stages.train();
  await runScore(stages, BATCH_FILES);
  return stages;
}

async function importCsv({ db }: StageRunner, csv: string) {
  return importContacts(db, await readContactFile(join(writeTempFiles({ "list.csv": csv }), "list.csv")));
}

function getContactsByPatient({ db }: StageRunner) {
  return Object.fromEntries(listContacts(db).map(({ patient_id, status, date }) => [patient_id, [status, date]]));
}

test("contacts are read back from the exported workbook, survive rescoring, and are removed with the patient", async () => {
  const stages = await createStudyWithList();
  const directory = createTempDirectory();
  const [listSheet] = await readWorkbook(await writeListWorkbook(buildFollowUpList(stages.db, 1, {}), directory));
  const entries: Record<string, (string | Date)[]> = {
    "007": ["yes", new Date("2026-03-09")],
    "=B": ["Attempted"],
    C: ["No"],
  };
  const statusColumn = listSheet!.data.find((row) => row[0] === "Rank")!.indexOf("Contacted");
  const filledRows = listSheet!.data.map((row) => row.toSpliced(statusColumn, 0, ...(entries[String(row[1])] ?? [])));
  const path = join(directory, "filled.xlsx");
  await writeWorkbook(filledRows as string[][], { dateFormat: "dd/mm/yyyy" }).toFile(path);

  const fileRows = await readContactFile(path);
  expect(importContacts(stages.db, fileRows)).toMatchObject({ savedCount: 2, unchangedCount: 1 });
  expect(getContactsByPatient(stages)).toEqual({ "007": ["reached", "2026-03-09"], "=B": ["attempted", null] });
  expect(importContacts(stages.db, fileRows)).toMatchObject({ savedCount: 0, unchangedCount: 3 });

  const { rows } = await runScore(stages, BATCH_FILES);
  expect(rows.find((row) => row.patient_id === "007")).toMatchObject({ contacted: "Yes", contacted_on: "2026-03-09" });

  await removePatient(stages.study, { patient: "007" }, new ProgressReporter());
  expect(importContacts(stages.db, fileRows).unmatchedRowNumbers).toHaveLength(1);
  expect(getContactsByPatient(stages)).toEqual({ "=B": ["attempted", null] });
});

test("a CSV corrects contacts, and an invalid value is an error that names its row", async () => {
  const stages = await createStudyWithList();
  await importCsv(
    stages,
    "patient_id,note_id,contacted,contacted_on\n'=B,n=B,x,\nC,nC,,2026-03-02\nD,nD,2026-03-03,\n",
  );
  await importCsv(stages, "patient_id,contacted\nC,yes\nD,no\n=B,\n");
  expect(getContactsByPatient(stages)).toEqual({ "=B": ["reached", null], C: ["reached", "2026-03-02"] });

  await expect(importCsv(stages, "patient_id,contacted\nD,yes\nC,perhaps\n")).rejects.toThrow(
    "row 3: Contacted must be",
  );
  await expect(importCsv(stages, "patient_id,contacted,contacted_on\nD,yes,3/4/26\n")).rejects.toThrow(
    "must be a date",
  );
  await expect(importCsv(stages, "patient_id,risk\nD,0.2\n")).rejects.toThrow("Patient and Contacted");
});

test("a pass-through column never takes the header of another column", () => {
  expect(assignPassThroughHeaders(["phone", "contacted", "Contacted (2)"], ["Contacted"])).toEqual([
    ["phone", "phone"],
    ["contacted", "contacted (2)"],
    ["Contacted (2)", "Contacted (2) (2)"],
  ]);
});
