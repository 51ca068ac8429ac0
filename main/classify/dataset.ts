import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import type { CohortOverview } from "../cohort/overview.ts";
import type { Split } from "../cohort/rules.ts";
import { listEmergencyVisits, listInpatientStays, listNoteMetadata } from "../cohort/source-record-repository.ts";
import { hashJson } from "../lib/hash.ts";
import { defineCachedSetting } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { getCoverageInputs } from "../summarize/coverage-repository.ts";
import { siteDigestsSerializer } from "./classify-serializers.ts";
import { listCoveredRows } from "./example-repository.ts";
import { createFeatureReader, type NoteFeatures } from "./features.ts";

/** The part of an example that is stored and hashed. */
export interface ExampleRecord {
  note_id: string;
  patient_id: string;
  /** It is never reused, so it identifies the text. */
  body_id: number;
  label: 0 | 1;
  split: Split;
  /** Null in a dataset from a release without coded fields. */
  fields_digest: string | null;
}

export interface Example extends NoteFeatures, ExampleRecord {}

/** One site's eligible notes that have all their summaries, ordered by note id. All models of the site use the same ones. */
export interface Dataset {
  site: string;
  examples: Example[];
}

interface SplitDigests {
  /** Of the notes' ids, texts, labels and splits. */
  notes: string;
  /** Of their coded fields. */
  fields: string;
}

/** The test split is hashed separately, because no model depends on it. */
export interface DatasetDigests {
  size: number;
  trainDev: SplitDigests;
  test: SplitDigests;
}

function computeSplitDigests(records: ExampleRecord[]): SplitDigests {
  return {
    notes: hashJson(
      records.map((record) => [record.note_id, record.patient_id, record.body_id, record.label, record.split]),
    ),
    fields: hashJson(records.map((record) => record.fields_digest)),
  };
}

export function computeDatasetDigests(records: ExampleRecord[]): DatasetDigests {
  return {
    size: records.length,
    trainDev: computeSplitDigests(records.filter(({ split }) => split !== "test")),
    test: computeSplitDigests(records.filter(({ split }) => split === "test")),
  };
}

/** Returns one dataset for each site of `cohort`. Texts are read on demand. */
export function loadDatasets(db: Database, cohort: CohortOverview): Dataset[] {
  const stays = listInpatientStays(db);
  const readFeatures = createFeatureReader(db, stays, listEmergencyVisits(db), cohort.rules);
  const staysById = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const notesById = new Map(listNoteMetadata(db).map((note) => [note.note_id, note]));
  const rowsBySite = Map.groupBy(listCoveredRows(db), ({ site }) => site);
  return cohort.sites.map(({ site }) => ({
    site,
    examples: (rowsBySite.get(site) ?? []).map(
      ({ encounter_id, note_id, patient_id, body_id, label, split }): Example => {
        // A note with an imported label may refer to the stay of another patient.
        const linkedStay = staysById.get(encounter_id);
        const stay = linkedStay?.patient_id === patient_id ? linkedStay : undefined;
        const { fields, getText } = readFeatures(stay, { ...notesById.get(note_id)!, body_id });
        return {
          note_id,
          patient_id,
          body_id,
          label,
          split,
          fields,
          getText,
          fields_digest: hashJson(fields).slice(0, 16),
        };
      },
    ),
  }));
}

export function findRowIndices(examples: Pick<Example, "split">[], ...splits: Split[]): number[] {
  return examples.flatMap(({ split }, row) => (splits.includes(split) ? [row] : []));
}

export function countPatients(examples: Pick<Example, "patient_id">[]): number {
  return new Set(examples.map(({ patient_id }) => patient_id)).size;
}

export type UntrainableReason = "emptyTrainSplit" | "onlyPositives" | "onlyNegatives" | "emptyTestSplit";

/** Returns undefined if a model can be trained and tested on the dataset. */
export function findUntrainableReason({ examples }: Dataset): UntrainableReason | undefined {
  const trainLabels = new Set(examples.filter(({ split }) => split === "train").map(({ label }) => label));
  if (trainLabels.size === 0) return "emptyTrainSplit";
  if (trainLabels.size === 1) return trainLabels.has(1) ? "onlyPositives" : "onlyNegatives";
  return examples.some(({ split }) => split === "test") ? undefined : "emptyTestSplit";
}

/** Returns the digests of the trainable datasets. */
export function computeSiteDigests(datasets: Dataset[]): [site: string, DatasetDigests][] {
  return datasets
    .filter((dataset) => !findUntrainableReason(dataset))
    .map(({ site, examples }) => [site, computeDatasetDigests(examples)]);
}

/** Requires a current cohort. It is cached because a large site takes seconds to hash. */
export const siteDigestsCache = defineCachedSetting("site digests", siteDigestsSerializer, getCoverageInputs, (db) =>
  computeSiteDigests(loadDatasets(db, cohortOverviewSetting.read(db)!)),
);
