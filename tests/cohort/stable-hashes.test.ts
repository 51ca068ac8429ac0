// Studies store these hashes. A change to any of them makes stored results stale, or discards cached note scans.
import { chmodSync, cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadDatasets } from "../../main/classify/dataset.ts";
import { cohortOverviewSetting, getCohortHashInput } from "../../main/cohort/cohort-repository.ts";
import { getPhraseGroupId } from "../../main/cohort/leakage/phrases.ts";
import { hashJson } from "../../main/lib/hash.ts";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { Study } from "../../main/storage/study.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";

test("a released study's cohort has the hash that its later stages recorded", ({ skip }) => {
  const directory = createTempDirectory();
  cpSync(requireSharedPath(skip, "released/1500f96/study.triptych"), directory, {
    recursive: true,
    filter: () => true,
  });
  for (const name of readdirSync(directory, { recursive: true, encoding: "utf8" }))
    chmodSync(join(directory, name), 0o700);
  using study = Study.open(directory, "the released study passphrase");
  expect(hashJson(getCohortHashInput(study.db))).toBe(
    "cb6c70946b7c7ec3687af83124ede734c3a50e17e63fe1a328356319832986f5",
  );
});

test("the synthetic sample and a phrase's group id are stable", () => {
  expect(hashJson(generateSampleTables(20))).toBe("2fa1d75f3a1d294417f22cbf02506f4f696b27c3a475ed8121d6cabc524a7d51");
  expect(getPhraseGroupId("erneut aufgenommen")).toBe("words-d4aa78");
});

test("the sample's cohort rows, coded fields, MinHash signatures and cache keys are stable", async () => {
  const { notes, admissions } = generateSampleTables(200);
  const stages = await StageRunner.createWithImport({ "notes.csv": notes, "admissions.csv": admissions });
  await stages.buildCohort();
  const selectColumn = (sql: string) => stages.db.prepare(sql).pluck().all();
  const examples = loadDatasets(stages.db, cohortOverviewSetting.read(stages.db)!).flatMap(
    (dataset) => dataset.examples,
  );
  expect({
    rows: hashJson(stages.exportRows("cohort")),
    codedFields: hashJson(examples.map((example) => example.fields_digest)),
    signatures: hashJson(selectColumn("SELECT hex(bins) FROM signature ORDER BY 1")),
    searchHashes: selectColumn("SELECT DISTINCT search FROM passage_scan"),
    sampleHashes: selectColumn("SELECT value ->> 'sample' FROM setting WHERE key = 'outcome phrases'"),
  }).toEqual({
    rows: "b6bcdf1f4da6cbe5806f43754ac11086f0c33d237d2e2e1be9bfeb1325399cfb",
    codedFields: "dedb7ed1a299d481ce6e2e2fda64b6cc232daccb6f9f67f5a3fed2ba1ced9493",
    signatures: "ad5d81855b516f64fc13136eb5fe45aa59d13046b8d6cd6914cc6c3b2ea40086",
    searchHashes: ["27acd859ad36"],
    sampleHashes: ["3e17c231aac8bbd83d320fcf833a596d3990659f4ad0093d053f3ecbc2d88dea"],
  });
});
