// Reads the rows of the record tables as they are stored, from a study or from a staging database.
import { customValuesSerializer } from "../../ingest/ingest-serializers.ts";
import {
  CUSTOM_COLUMN_PREFIX,
  type FieldValue,
  RECORD_KEY_COLUMNS,
  type RecordFields,
  type RecordType,
} from "../../ingest/records/record-fields.ts";
import type { Database } from "../../storage/study.ts";

type TableRow = Record<string, FieldValue>;

/** Omits blank columns, and expands the custom columns. */
function toRecordFields({ own: customValuesJson, ...columns }: TableRow): RecordFields {
  const fields: RecordFields = {};
  for (const column in columns)
    if (columns[column] !== null && columns[column] !== "") fields[column] = columns[column];
  if (typeof customValuesJson !== "string") return fields;
  for (const [name, value] of Object.entries(customValuesSerializer.deserialize(JSON.parse(customValuesJson))))
    fields[CUSTOM_COLUMN_PREFIX + name] = value;
  return fields;
}

/** Returns every record of `recordType` by its key. */
export function loadRecords(db: Database, recordType: RecordType): Map<string, RecordFields> {
  const rows = db.prepare<[], TableRow>(`SELECT * FROM ${recordType}`).all();
  return new Map(rows.map((row) => [String(row[RECORD_KEY_COLUMNS[recordType]]), toRecordFields(row)]));
}

export function createRecordReader(db: Database, recordType: RecordType): (key: string) => RecordFields | undefined {
  const select = db.prepare<{ key: string }, TableRow>(
    `SELECT * FROM ${recordType} WHERE ${RECORD_KEY_COLUMNS[recordType]} = :key`,
  );
  return (key) => {
    const row = select.get({ key });
    return row && toRecordFields(row);
  };
}

/** Returns the ids of the patients' encounters of every class, and of the rejected stays that could be any patient's. */
export function listEncounterKeys(db: Database, patientIds: string[], includesRejected: boolean): string[] {
  const sql = `
    SELECT encounter_id FROM stay WHERE patient_id COLLATE NOCASE IN (SELECT value FROM json_each(:patientIds))
    ${includesRejected ? "UNION SELECT encounter_id FROM stay WHERE doubt NOT NULL" : ""}`;
  return db
    .prepare<object, string>(sql)
    .pluck()
    .all({ patientIds: JSON.stringify(patientIds) });
}
