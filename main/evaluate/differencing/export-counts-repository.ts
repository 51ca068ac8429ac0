// The table export_counts: the patients behind the exact counts of each shareable file.
import { randomUUID } from "node:crypto";
import { formatLocalDate } from "../../lib/calendar.ts";
import type { Database } from "../../storage/study.ts";
import type { CountGroup } from "./count-groups.ts";
import { countGroupsSerializer } from "./differencing-serializers.ts";

export interface ExportCounts {
  /** A noun phrase, such as "the validation report of Spring". */
  title: string;
  groups: CountGroup[];
}

/** The test counts on a frozen model's card, the training stays behind its weights, and the counts of its monitoring. */
export type ModelPart = "card" | "weights" | "monitoring";

export interface StoredExportCounts extends ExportCounts {
  id: number;
  /** The date of the last export, as YYYY-MM-DD. Null for a part of a frozen model that has not been exported. */
  date: string | null;
}

interface ExportCountsRow extends Omit<StoredExportCounts, "groups"> {
  value: string;
}

function toJson(groups: CountGroup[]): string {
  return JSON.stringify(countGroupsSerializer.serialize(groups));
}

function decodeRow({ value, ...row }: ExportCountsRow): StoredExportCounts {
  return { ...row, groups: countGroupsSerializer.deserialize(JSON.parse(value)) };
}

function selectCounts(db: Database, condition: string, parameters: object = {}): IteratorObject<StoredExportCounts> {
  const sql = `SELECT id, title, date, value FROM export_counts WHERE ${condition} ORDER BY id`;
  return Iterator.from(db.prepare<object, ExportCountsRow>(sql).iterate(parameters)).map(decodeRow);
}

/** Reads one entry at a time, oldest first. Do not write to `db` until the iteration has ended. */
export function iterateExportedCounts(db: Database): IteratorObject<StoredExportCounts> {
  return selectCounts(db, "date NOT NULL");
}

/** Empty for a received model, whose counts are another study's. */
export function listModelCounts(db: Database, modelUuid: string, parts: ModelPart[]): StoredExportCounts[] {
  const condition = "model_uuid = :modelUuid AND model_part IN (SELECT value FROM json_each(:parts))";
  return selectCounts(db, condition, { modelUuid, parts: JSON.stringify(parts) }).toArray();
}

/** Call it when the counts are computed, because the study's stays can change before they are exported. */
export function insertModelCounts(db: Database, modelUuid: string, part: ModelPart, counts: ExportCounts): void {
  db.prepare(`
    INSERT INTO export_counts (title, model_uuid, model_part, value) VALUES (:title, :modelUuid, :part, :value)`).run({
    title: counts.title,
    modelUuid,
    part,
    value: toJson(counts.groups),
  });
}

/** Replaces an entry with the same title and groups. */
export function insertReportCounts(db: Database, { title, groups }: ExportCounts): void {
  const parameters = { title, value: toJson(groups), date: formatLocalDate() };
  db.prepare("DELETE FROM export_counts WHERE model_uuid IS NULL AND title = :title AND value = :value").run(
    parameters,
  );
  db.prepare("INSERT INTO export_counts (title, date, value) VALUES (:title, :date, :value)").run(parameters);
}

export function markExported(db: Database, id: number): void {
  db.prepare("UPDATE export_counts SET date = :date WHERE id = :id").run({ id, date: formatLocalDate() });
}

/** Records that an export never left the site. A model's entry is kept, because the model can be exported again. */
export function withdrawExport(db: Database, id: number): void {
  db.prepare("DELETE FROM export_counts WHERE id = :id AND model_uuid IS NULL").run({ id });
  db.prepare("UPDATE export_counts SET date = NULL WHERE id = :id").run({ id });
}

/** Replaces the ids of one removed patient by a random id. The patient still counts in a difference from a later export. */
export function anonymizeExportCounts(db: Database, patientIds: string[]): void {
  const condition = `EXISTS (
    SELECT 1 FROM json_each(export_counts.value, '$.patients') AS patient
    WHERE patient.value IN (SELECT alias.value FROM json_each(:patientIds) AS alias))`;
  const anonymousId = randomUUID();
  const update = db.prepare("UPDATE export_counts SET value = :value WHERE id = :id");
  for (const { id, groups } of selectCounts(db, condition, { patientIds: JSON.stringify(patientIds) }).toArray()) {
    const anonymizedGroups = groups.map((group) => ({
      ...group,
      patientIds: group.patientIds.map((patientId) => (patientIds.includes(patientId) ? anonymousId : patientId)),
    }));
    update.run({ id, value: toJson(anonymizedGroups) });
  }
}
