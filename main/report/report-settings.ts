// What the study stores about its report. Setting keys and input names are stored, and must not change.
import { randomBytes } from "node:crypto";
import { dirname, join, resolve } from "node:path";
import manifest from "../../package.json" with { type: "json" };
import { listActiveRunIds } from "../classify/run-repository.ts";
import { countUnreviewedPhrases } from "../deployment/review/phrase-decisions.ts";
import { defineDerivedSetting } from "../storage/derived-setting.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Database, Study } from "../storage/study.ts";
import { getCoverageInputs } from "../summarize/coverage-repository.ts";
import { countRatings } from "../summarize/rating-repository.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { reportDocumentSerializer } from "./document-serializers.ts";
import { DEFAULT_CAPACITY_PERCENT } from "./options.ts";
import { capacitySerializer, reportExportSerializer, studyIdSerializer } from "./report-serializers.ts";

const STUDY_ID_BYTES = 6;

export const capacitySetting = defineSetting("capacity", capacitySerializer);

/** Returns the percentage of discharges that the site can follow up. */
export function getCapacityPercent(db: Database): number {
  return capacitySetting.read(db) ?? DEFAULT_CAPACITY_PERCENT;
}

/** The report's job itself finds the phrases, so it hashes this input again after that. */
export function getPhraseInputs(db: Database) {
  return { hasUnreviewedPhrase: countUnreviewedPhrases(db) > 0 };
}

function getReportInputs(db: Database) {
  const summarySet = currentSummarySet.read(db);
  return {
    program: manifest.version,
    ...getCoverageInputs(db),
    runs: listActiveRunIds(db),
    ratings: summarySet && countRatings(db, summarySet),
    capacity: getCapacityPercent(db),
    ...getPhraseInputs(db),
  };
}

/** The report on the Evaluate screen. It is cached because bootstrapping a large study takes seconds. */
export const screenReportCache = defineDerivedSetting("screen report", reportDocumentSerializer, getReportInputs);

/** The database's path is an input, so the export is stale in a copy of the study. */
export const lastExport = defineDerivedSetting("report", reportExportSerializer, (db) => ({
  ...getReportInputs(db),
  place: resolve(db.name),
}));

/** Returns the default output directory. A restored or copied study gets a new one, so it cannot overwrite the original's report. */
export function getReportDirectory({ db, directory, name }: Study): string {
  const record = lastExport.read(db);
  if (record?.studyDirectory === resolve(directory)) return record.outputDirectory;
  return join(dirname(directory), `${name} report`);
}

const studyIdSetting = defineSetting("study mark", studyIdSerializer);

/** Returns undefined if the study has never exported a report. It does not write to the database. */
export function findStudyId(db: Database): string | undefined {
  return studyIdSetting.read(db);
}

/** Returns the id by which two exports of one study are recognized. It is random, so it reveals nothing about the study. */
export function getOrCreateStudyId(db: Database): string {
  const storedId = findStudyId(db);
  if (storedId) return storedId;
  const studyId = randomBytes(STUDY_ID_BYTES).toString("hex");
  studyIdSetting.write(db, studyId);
  return studyId;
}
