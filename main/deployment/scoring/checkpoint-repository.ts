// The settings in which an unfinished score job keeps its state, for a restarted worker or the next job.
import type { PatientRecordIds } from "../../classify/dataset-repository.ts";
import type { InFlightState } from "../../lib/crash-isolation.ts";
import { defineSetting, type Setting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { toPatientParameters } from "../registry/frozen-model-repository.ts";
import {
  checkpointedSummariesSerializer,
  scoringCrashStateSerializer,
  summariesInFlightSerializer,
} from "./scoring-serializers.ts";
import type { StagedSummary } from "./staging-repository.ts";

/** The finished summaries of one text. */
export interface CheckpointedSummaries {
  /** The patients and notes that have this text. Patient removal finds the entry by them. */
  patientIds: string[];
  noteIds: string[];
  summaries: StagedSummary[];
}

/** An `InFlightState` of the summarizer, with text hashes in place of the staging database's body ids. */
export interface SummariesInFlight {
  textHashes: string[];
  isIsolated: boolean;
}

/** An `InFlightState` of the classifier. Its ids are derived from the texts. */
export interface ScoringCrashState extends InFlightState {
  /** The texts that have crashed the classifier twice. */
  skippedIds: number[];
}

const SUMMARIES_KEY_PREFIX = "scoring summaries ";

export const summariesInFlightSetting = defineSetting("scoring in flight", summariesInFlightSerializer);

export const scoringCrashStateSetting = defineSetting("scoring crashes", scoringCrashStateSerializer);

export function getSummariesSetting(textHash: string): Setting<CheckpointedSummaries> {
  return defineSetting(SUMMARIES_KEY_PREFIX + textHash, checkpointedSummariesSerializer);
}

/** Deletes these patients' summaries from unfinished batches. Returns the number of texts that had any. */
export function deleteCheckpointedSummaries(db: Database, recordIds: PatientRecordIds): number {
  const sql = `
    DELETE FROM setting WHERE key GLOB :keyPattern AND (
      EXISTS (
        SELECT 1 FROM json_each(setting.value, '$.patients') AS saved
        WHERE saved.value IN (SELECT value FROM json_each(:patientIds)))
      OR EXISTS (
        SELECT 1 FROM json_each(setting.value, '$.notes') AS saved
        WHERE saved.value IN (SELECT value FROM json_each(:noteIds))))`;
  return db.prepare(sql).run({ keyPattern: `${SUMMARIES_KEY_PREFIX}*`, ...toPatientParameters(recordIds) }).changes;
}
