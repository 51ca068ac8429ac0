// A re-import is compared with what earlier releases stored, so hashes, generated keys and rejection reasons must not change.
import { expect, test } from "vitest";
import { removalKeySerializer } from "../../main/ingest/ingest-serializers.ts";
import { inferMapping } from "../../main/ingest/mapping/infer-mapping.ts";
import { insertRemoval } from "../../main/ingest/repositories/removal-repository.ts";
import { defineSetting } from "../../main/storage/setting-repository.ts";
import { StageRunner } from "../support/stage-runner.ts";

const STAYS_HEADER = "patient_id,encounter_id,admit_date,admit_time,discharge_date,class,icd10,lace";
const FILES = {
  "stays.csv": [
    STAYS_HEADER,
    "p,a,2021-01-03,9:05,2021-01-14,IP,F32.1,12",
    "p,,2021-02-03,,2021-02-14,IP,,3",
    "q,,,10:30,2021-03-04,IP,F20.0,7",
    "q,b,2021-04-01,,2021-04-05,IP,F20.0,7,surplus",
    "r,c,2021-05-01,,2021-05-05,IP,,",
    "r,c,2021-06-01,,2021-06-05,IP,,",
    "s,d,soon,,2021-07-05,IP,,",
  ].join("\n"),
  "notes.csv": "patient_id,encounter_id,label,text\np,a,1,Slept well.\nq,,maybe,Ate well.\nr,c,0,",
  "merges.csv": "old_id,new_id,deleted\nold,p,0\nwrong,p,1",
  "P12/discharge.txt": "One.",
  "P13/discharge.txt": "Two.",
  "scan.png": "x",
};
const TABLES = ["imported_file", "imported_row", "set_aside", "note", "stay", "merger", "removed"];

test("an import stores the same hashes, keys, fields and rejected rows as earlier releases", async () => {
  const mapping = inferMapping({ header: STAYS_HEADER.split(","), file: "", rows: [] });
  mapping.columns.admitted = "admit_date";
  mapping.customColumns = ["lace"];
  const { db } = await StageRunner.createWithImport(FILES, { mappings: [mapping] });
  defineSetting("removal key", removalKeySerializer).write(db, "0123456789abcdef".repeat(4));
  insertRemoval(db, { patient: ["007"], unpadded: ["7"], encounter: ["e"], note: ["n"] });
  const lines = TABLES.flatMap((table) =>
    db
      .prepare(`SELECT * FROM ${table}`)
      .raw()
      .all()
      .map((row) => `${table} ${JSON.stringify(row)}\n`),
  );
  await expect(lines.join("")).toMatchFileSnapshot("../fixtures/golden/imported-rows.txt");
});
