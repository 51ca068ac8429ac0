// The tables batch, batch_row and batch_text. Every batch is kept, and its number is also that of its follow-up list.
import type { PatientRecordIds } from "../../classify/dataset-repository.ts";
import { getRunStatus } from "../../classify/run-status.ts";
import { compareStrings } from "../../lib/compare-strings.ts";
import { UserError } from "../../lib/errors.ts";
import type { Serializer } from "../../lib/serializer.ts";
import { defineDerivedSetting } from "../../storage/derived-setting.ts";
import type { Database } from "../../storage/study.ts";
import { deletePatientDropRecords } from "../drops/drop-repository.ts";
import { valueQuestionsSetting } from "../drops/value-vocabulary.ts";
import { toPatientParameters } from "../registry/frozen-model-repository.ts";
import type { BatchRowIdentity, ExplainedRow, RankedRow, RiskExplanation, UnrankedRow } from "./batch-row.ts";
import { deleteCheckpointedSummaries } from "./checkpoint-repository.ts";
import {
  batchAspectsSerializer,
  batchNoticesSerializer,
  passThroughColumnsSerializer,
  rankedRowSerializer,
  riskExplanationSerializer,
  unfrozenBatchSerializer,
  unrankedRowSerializer,
} from "./scoring-serializers.ts";

export interface ScoringBatch {
  number: number;
  /** An ISO 8601 timestamp. */
  scoredAt: string;
  /** The frozen model's name and UUID, which remain after it is deleted. Null if the model was not frozen. */
  modelName: string | null;
  modelUuid: string | null;
  /** The model's readmission window. */
  windowDays: number;
  aspects: string[];
  /** The caveats that are printed on the batch's lists. */
  notices: string[];
  /** The columns of the batch's files that are copied to its list. */
  passThroughColumns: string[];
}

/** `position` identifies a row within its batch. It starts at 1, with the highest risk. */
export type Positioned<Row> = Row & { position: number };

export interface EarlierRow extends RankedRow {
  listNumber: number;
  /** Whether it was on the list as that was printed or exported. If none was, every ranked row counts. */
  wasListed: boolean;
}

type JsonColumn = "aspects" | "notices" | "passThroughColumns";
type BatchRecord = Omit<ScoringBatch, JsonColumn> & Record<JsonColumn, string>;

const SELECT_BATCH = `
  SELECT number, at AS scoredAt, frozen AS modelName, mark AS modelUuid, days AS windowDays, aspects, notices,
    pass_through AS passThroughColumns
  FROM batch`;

/** The last batch of an unfrozen model is current for as long as the runs among which that model was selected. */
export const unfrozenBatchInputs = defineDerivedSetting("scoring", unfrozenBatchSerializer, (db) => ({
  runs: getRunStatus(db).runs.map(({ id }) => id),
}));

function toBatch({ aspects, notices, passThroughColumns, ...record }: BatchRecord): ScoringBatch {
  return {
    ...record,
    aspects: batchAspectsSerializer.deserialize(JSON.parse(aspects)),
    notices: batchNoticesSerializer.deserialize(JSON.parse(notices)),
    passThroughColumns: passThroughColumnsSerializer.deserialize(JSON.parse(passThroughColumns)),
  };
}

/** Returns the latest batch first. */
export function listBatches(db: Database): ScoringBatch[] {
  return db.prepare<[], BatchRecord>(`${SELECT_BATCH} ORDER BY number DESC`).all().map(toBatch);
}

export function getBatch(db: Database, batchNumber: number): ScoringBatch {
  const record = db.prepare<object, BatchRecord>(`${SELECT_BATCH} WHERE number = :batchNumber`).get({ batchNumber });
  if (!record) throw new UserError("not_found", `There is no list ${batchNumber}.`);
  return toBatch(record);
}

export function countRankedRows(db: Database, batchNumber: number): number {
  const sql = "SELECT count(risk) FROM batch_row WHERE batch = :batchNumber";
  return db.prepare<object, number>(sql).pluck().get({ batchNumber }) ?? 0;
}

function listRows<Row>(
  db: Database,
  batchNumber: number,
  condition: "risk NOT NULL" | "risk IS NULL",
  serializer: Serializer<Row>,
): Positioned<Row>[] {
  const sql = `SELECT place, detail FROM batch_row WHERE batch = :batchNumber AND ${condition} ORDER BY place`;
  return db
    .prepare<object, [position: number, json: string]>(sql)
    .raw()
    .all({ batchNumber })
    .map(([position, json]) => ({ ...serializer.deserialize(JSON.parse(json)), position }));
}

/** Returns the highest risk first. */
export function listRankedRows(db: Database, batchNumber: number): Positioned<RankedRow>[] {
  const selectReplacingBatch = db
    .prepare<object, number | null>(
      `SELECT min(batch) FROM batch_row
       WHERE patient_id = :patient_id AND batch > :batchNumber AND risk NOT NULL AND note_id NOT NULL
         AND detail ->> 'encounter_id' = :encounter_id`,
    )
    .pluck();
  const rows = listRows(db, batchNumber, "risk NOT NULL", rankedRowSerializer);
  for (const row of rows.filter(({ note_id }) => note_id === null)) {
    const { patient_id, encounter_id } = row;
    row.replacedOnListNumber = selectReplacingBatch.get({ patient_id, encounter_id, batchNumber }) ?? null;
  }
  return rows;
}

export function listUnrankedRows(db: Database, batchNumber: number): Positioned<UnrankedRow>[] {
  return listRows(db, batchNumber, "risk IS NULL", unrankedRowSerializer);
}

export function createExplanationReader(db: Database, batchNumber: number): (position: number) => RiskExplanation {
  const select = db
    .prepare<object, string>("SELECT detail FROM batch_text WHERE batch = :batchNumber AND place = :position")
    .pluck();
  return (position) => {
    const json = select.get({ batchNumber, position });
    if (json === undefined)
      throw new UserError("not_found", `The patient in row ${position} is no longer on list ${batchNumber}.`);
    return riskExplanationSerializer.deserialize(JSON.parse(json));
  };
}

/** Stores the ranked rows in descending order of risk, followed by the unranked rows. Returns the batch's number. */
export function insertBatch(
  db: Database,
  batch: Omit<ScoringBatch, "number" | "scoredAt">,
  rankedRows: ExplainedRow[],
  unrankedRows: UnrankedRow[],
): number {
  const insertHeader = db.prepare(`
    INSERT INTO batch (at, frozen, mark, days, aspects, notices, pass_through)
    VALUES (:scoredAt, :modelName, :modelUuid, :windowDays, :aspects, :notices, :passThroughColumns)`);
  const insertRow = db.prepare(`
    INSERT INTO batch_row (batch, place, note_id, patient_id, risk, detail)
    VALUES (:batchNumber, :position, :note_id, :patient_id, :risk, :json)`);
  const insertExplanation = db.prepare(
    "INSERT INTO batch_text (batch, place, detail) VALUES (:batchNumber, :position, :json)",
  );
  const getSortKey = ({ note_id, encounter_id }: RankedRow) => note_id ?? encounter_id ?? "";
  const sortedRows = rankedRows.toSorted(
    (a, b) => b.row.risk - a.row.risk || compareStrings(getSortKey(a.row), getSortKey(b.row)),
  );
  return db.transaction(() => {
    const { lastInsertRowid } = insertHeader.run({
      ...batch,
      scoredAt: new Date().toISOString(),
      aspects: JSON.stringify(batchAspectsSerializer.serialize(batch.aspects)),
      notices: JSON.stringify(batchNoticesSerializer.serialize(batch.notices)),
      passThroughColumns: JSON.stringify(passThroughColumnsSerializer.serialize(batch.passThroughColumns)),
    });
    const batchNumber = Number(lastInsertRowid);
    let position = 0;
    const appendRow = ({ note_id, patient_id }: BatchRowIdentity, risk: number | null, stored: unknown) =>
      insertRow.run({ batchNumber, position: ++position, note_id, patient_id, risk, json: JSON.stringify(stored) });
    for (const { row, explanation } of sortedRows) {
      appendRow(row, row.risk, rankedRowSerializer.serialize(row));
      const json = JSON.stringify(riskExplanationSerializer.serialize(explanation));
      insertExplanation.run({ batchNumber, position, json });
    }
    for (const row of unrankedRows) appendRow(row, null, unrankedRowSerializer.serialize(row));
    return batchNumber;
  })();
}

/** Records that `rows` were on a list that was printed or exported. */
export function markRowsListed(db: Database, batchNumber: number, rows: Positioned<RankedRow>[]): void {
  db.prepare(
    "UPDATE batch_row SET listed = 1 WHERE batch = :batchNumber AND place IN (SELECT value FROM json_each(:positions))",
  ).run({ batchNumber, positions: JSON.stringify(rows.map(({ position }) => position)) });
}

/** The reader returns the ranked rows of any of `patientIds` in every batch, latest first. */
export function createPatientRowReader(db: Database): (patientIds: string[]) => EarlierRow[] {
  const listedBatches = new Set(
    db.prepare<[], number>("SELECT DISTINCT batch FROM batch_row WHERE listed").pluck().all(),
  );
  const select = db.prepare<object, { batch: number; listed: number; detail: string }>(`
    SELECT batch, listed, detail FROM batch_row
    WHERE patient_id IN (SELECT value FROM json_each(:patientIds)) AND risk NOT NULL ORDER BY batch DESC`);
  return (patientIds) =>
    select.all({ patientIds: JSON.stringify(patientIds) }).map(({ batch, listed, detail }) => ({
      ...rankedRowSerializer.deserialize(JSON.parse(detail)),
      listNumber: batch,
      wasListed: listed === 1 || !listedBatches.has(batch),
    }));
}

/** Deletes the batch with its rows and its drop. Its number is never reused. */
export function deleteBatch(db: Database, batchNumber: number): void {
  db.prepare("DELETE FROM batch WHERE number = :batchNumber").run({ batchNumber });
}

/** Deletes these patients from every batch, every drop and the summary checkpoints. Returns the number of deleted entries. */
export function deletePatientScores(db: Database, recordIds: PatientRecordIds): number {
  // A rejected file has no patient id, but the file or its top directory may be named after a patient.
  const sql = `
    DELETE FROM batch_row
    WHERE patient_id IN (SELECT value FROM json_each(:patientIds)) OR note_id IN (SELECT value FROM json_each(:noteIds))
      OR patient_id IS NULL
        AND substr(note_id, 1, instr(note_id || '/', '/') - 1) IN (SELECT value FROM json_each(:patientIds))`;
  const { changes } = db.prepare(sql).run(toPatientParameters(recordIds));
  // A pending question can quote a value that only this patient has.
  valueQuestionsSetting.remove(db);
  return changes + deletePatientDropRecords(db, recordIds.patientIds) + deleteCheckpointedSummaries(db, recordIds);
}
