// The notes that each model was trained and tested on. These rows outlive the cohort, so that patient removal can always
// find a patient's models.
import type { Split } from "../cohort/rules.ts";
import type { Database } from "../storage/study.ts";
import { datasetDigestsSerializer } from "./classify-serializers.ts";
import { computeDatasetDigests, type Dataset, type DatasetDigests, type ExampleRecord } from "./dataset.ts";

/** Every id that a patient has had, with the ids of their notes. */
export interface PatientRecordIds {
  patientIds: string[];
  noteIds: string[];
}

function toDigestsJson(digests: DatasetDigests): string {
  return JSON.stringify(datasetDigestsSerializer.serialize(digests));
}

/** Returns the dataset's id. A dataset is stored once, however many models use it. */
export function getOrCreateDatasetId(db: Database, { site, examples }: Dataset, digests: DatasetDigests): number {
  const key = { site, digests: toDigestsJson(digests) };
  const existingId = db
    .prepare<typeof key, number>("SELECT id FROM dataset WHERE site = :site AND digests = :digests")
    .pluck()
    .get(key);
  if (existingId !== undefined) return existingId;
  const insertDataset = db.prepare("INSERT INTO dataset (site, digests) VALUES (:site, :digests)");
  const insertNote = db.prepare(`
    INSERT INTO dataset_note (dataset_id, note_id, patient_id, body_id, label, split, fields_digest)
    VALUES (:dataset_id, :note_id, :patient_id, :body_id, :label, :split, :fields_digest)`);
  return db.transaction(() => {
    const datasetId = Number(insertDataset.run(key).lastInsertRowid);
    for (const example of examples) insertNote.run({ dataset_id: datasetId, ...example });
    return datasetId;
  })();
}

/** Returns the digests by dataset id. */
export function readDatasetDigests(db: Database): Map<number, DatasetDigests> {
  const rows = db.prepare<[], { id: number; digests: string }>("SELECT id, digests FROM dataset").all();
  return new Map(rows.map(({ id, digests }) => [id, datasetDigestsSerializer.deserialize(JSON.parse(digests))]));
}

/**
 * Returns the ids of all the patients' notes, and of the datasets that had them in train or dev. A dataset that had them
 * only in its test split gets the digests that it will have without them, so its models stay current.
 */
export function removePatientsFromDatasets(
  db: Database,
  { patientIds, noteIds }: PatientRecordIds,
): { noteIds: string[]; trainingDatasetIds: number[] } {
  const removedRows = db
    .prepare<Record<keyof PatientRecordIds, string>, { dataset_id: number; note_id: string; split: Split }>(`
      DELETE FROM dataset_note
      WHERE patient_id IN (SELECT value FROM json_each(:patientIds)) OR note_id IN (SELECT value FROM json_each(:noteIds))
      RETURNING dataset_id, note_id, split`)
    .all({ patientIds: JSON.stringify(patientIds), noteIds: JSON.stringify(noteIds) });
  const trainingDatasetIds = new Set(removedRows.filter(({ split }) => split !== "test").map((row) => row.dataset_id));
  const testOnlyDatasetIds = new Set(removedRows.map((row) => row.dataset_id)).difference(trainingDatasetIds);
  const selectRecords = db.prepare<{ id: number }, ExampleRecord>(`
    SELECT note_id, patient_id, body_id, label, split, fields_digest FROM dataset_note WHERE dataset_id = :id ORDER BY note_id`);
  const updateDigests = db.prepare("UPDATE dataset SET digests = :digests WHERE id = :id");
  for (const id of testOnlyDatasetIds)
    updateDigests.run({ id, digests: toDigestsJson(computeDatasetDigests(selectRecords.all({ id }))) });
  return {
    noteIds: [...new Set([...noteIds, ...removedRows.map((row) => row.note_id)])],
    trainingDatasetIds: [...trainingDatasetIds],
  };
}

/** Deletes the datasets that no model and no checkpoint was trained on. */
export function deleteUnreferencedDatasets(db: Database): void {
  db.prepare(`
    DELETE FROM dataset WHERE id NOT IN (
      SELECT entry.value FROM model, json_each(model.datasets) AS entry UNION SELECT dataset_id FROM checkpoint)`).run();
}
