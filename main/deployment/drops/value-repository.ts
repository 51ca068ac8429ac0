// Queries on the values of coded columns in a study's imports.
import { CUSTOM_FIELD_PREFIX } from "../../cohort/coded-fields.ts";
import type { Database } from "../../storage/study.ts";

function getFieldQuery(field: string): string {
  if (field === "admission_type") return "SELECT admission_type AS value FROM stay";
  const expression = field === "payer" ? "payer" : "(SELECT value FROM json_each(own) WHERE key = :customColumn)";
  return `SELECT ${expression} AS value FROM stay UNION ALL SELECT ${expression} FROM note`;
}

/** Returns the number of imported stays and notes with each value of the categorical coded `field`. */
export function countImportedValues(db: Database, field: string): Map<string, number> {
  const sql = `SELECT value, count(*) FROM (${getFieldQuery(field)}) WHERE value NOT NULL GROUP BY value`;
  const select = db.prepare<object, [value: string, count: number]>(sql).raw();
  return new Map(select.all({ customColumn: field.slice(CUSTOM_FIELD_PREFIX.length) }));
}
