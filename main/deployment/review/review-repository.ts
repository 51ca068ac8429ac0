// What the study stores about the review of its models. Setting keys and input names are stored, and must not change.
import manifest from "../../../package.json" with { type: "json" };
import { listActiveRunIds } from "../../classify/run-repository.ts";
import { listHospitalScores } from "../../evaluate/hospital-scores.ts";
import { defineCachedSetting, defineDerivedSetting } from "../../storage/derived-setting.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { getCoverageInputs } from "../../summarize/coverage-repository.ts";
import {
  errorReviewSerializer,
  keptPhrasesSerializer,
  phraseReviewSerializer,
  scoreColumnsSerializer,
} from "./review-serializers.ts";

function getReviewInputs(db: Database) {
  return { program: manifest.version, ...getCoverageInputs(db), runs: listActiveRunIds(db) };
}

/** Null if no model reads text. */
export const phraseReviewCache = defineDerivedSetting("phrase review", phraseReviewSerializer, getReviewInputs);

export const errorReviewCache = defineDerivedSetting("error review", errorReviewSerializer, getReviewInputs);

/** The columns that `compare` accepts as the hospital's scores. Finding them reads every stay. */
export const scoreColumnsCache = defineCachedSetting("score columns", scoreColumnsSerializer, getCoverageInputs, (db) =>
  listHospitalScores(db).map(({ column }) => column),
);

/** The phrases that the user has confirmed to be known at discharge, each in its normalized form. */
export const keptPhrasesSetting = defineSetting("kept phrases", keptPhrasesSerializer);

/** Both caches quote notes. */
export function deleteReviewCaches(db: Database): void {
  phraseReviewCache.remove(db);
  errorReviewCache.remove(db);
}

/** Returns the id of an eligible note's text as models read it, without the excluded text. */
export function findCohortBodyId(db: Database, noteId: string): number | undefined {
  const sql = "SELECT body_id FROM cohort WHERE note_id = :noteId AND excluded IS NULL";
  return db.prepare<{ noteId: string }, number>(sql).pluck().get({ noteId });
}
