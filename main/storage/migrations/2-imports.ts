const SHARED_COLUMNS = "patient_id site label split age codes sex race payer";

/** The existing records become import 1. Each tuple has a table, its key column, a file role, columns and a row filter. */
const EXISTING_RECORD_SOURCES = [
  ["note", "note_id", "notes", `body_id length encounter_id filed written type status ${SHARED_COLUMNS}`, "true"],
  [
    "stay",
    "encounter_id",
    "stays",
    `admitted discharged inpatient died planned against_advice born ${SHARED_COLUMNS}`,
    "inpatient NOT NULL",
  ],
  ["stay", "encounter_id", "stay details", `born ${SHARED_COLUMNS}`, "inpatient IS NULL"],
  ["diagnosis", "encounter_id", "diagnoses", "principal codes", "true"],
  ["person", "patient_id", "people", "born birth_year age death_date sex race", "true"],
] as const;

const FIRST_IMPORT_SQL = EXISTING_RECORD_SOURCES.map(([table, keyColumn, role, columnNames, condition], index) => {
  const columns = columnNames.split(" ");
  return `
    INSERT INTO imported_file (id, import, name, role, columns, rows)
      SELECT ${index + 1}, 1, 'earlier ${role}', '${role}', '${JSON.stringify(columns)}', count(*) FROM ${table} WHERE ${condition} HAVING count(*) > 0;
    INSERT INTO imported_row (target, key, file_id, seq, entry, body_id)
      SELECT '${table}', ${keyColumn}, ${index + 1}, 0, json_object(${columns.map((name) => `'${name}', ${name}`).join()}), ${table === "note" ? "body_id" : "NULL"}
      FROM ${table} WHERE ${condition};`;
}).join("");

export const IMPORTS_SQL = `
  -- own holds the site's custom columns, as JSON.
  ALTER TABLE note ADD own TEXT;
  ALTER TABLE stay ADD own TEXT;
  ALTER TABLE stay ADD admission_type TEXT;
  ALTER TABLE stay ADD emergency INTEGER;
  ALTER TABLE stay ADD transferred INTEGER;
  ALTER TABLE stay ADD on_leave INTEGER;
  ALTER TABLE stay ADD principal TEXT;
  ALTER TABLE stay ADD death_date TEXT;
  -- For a rejected stay: its candidate patient ids and admission dates, as JSON.
  ALTER TABLE stay ADD doubt TEXT;
  CREATE TABLE merger (pair TEXT PRIMARY KEY, old_id TEXT NOT NULL, new_id TEXT NOT NULL) STRICT, WITHOUT ROWID;

  -- Searches by id are case-insensitive.
  DROP INDEX note_by_patient;
  DROP INDEX stay_by_patient;
  CREATE INDEX note_by_id ON note (note_id COLLATE NOCASE);
  CREATE INDEX note_by_patient ON note (patient_id COLLATE NOCASE);
  CREATE INDEX note_by_encounter ON note (encounter_id COLLATE NOCASE);
  CREATE INDEX stay_by_id ON stay (encounter_id COLLATE NOCASE);
  CREATE INDEX stay_by_patient ON stay (patient_id COLLATE NOCASE);

  -- note, stay, diagnosis, person and merger are derived from the rows of the imports that have not been undone.
  CREATE TABLE import (number INTEGER PRIMARY KEY AUTOINCREMENT, at TEXT NOT NULL, undone TEXT) STRICT;
  -- unmapped lists the columns that later imports have removed, each with that import's number.
  CREATE TABLE imported_file (
    id INTEGER PRIMARY KEY, import INTEGER NOT NULL REFERENCES import, name TEXT NOT NULL, role TEXT NOT NULL, header TEXT,
    fingerprint TEXT, columns TEXT NOT NULL, rows INTEGER NOT NULL, unmapped TEXT NOT NULL DEFAULT '[]'
  ) STRICT;
  CREATE TABLE imported_row (
    target TEXT, key TEXT, file_id INTEGER, seq INTEGER, document TEXT, row INTEGER, entry TEXT NOT NULL, body_id INTEGER,
    dropped_by INTEGER, PRIMARY KEY (target, key, file_id, seq)
  ) STRICT, WITHOUT ROWID;
  INSERT INTO import
    SELECT 1, coalesce((SELECT max(at) FROM audit WHERE action = 'import'), strftime('%Y-%m-%dT%H:%M:%fZ')), NULL
    FROM setting WHERE key = 'revision';
  ${FIRST_IMPORT_SQL}

  -- Import issues. One with a null import comes from comparing rows, and is recomputed whenever they change.
  CREATE TABLE set_aside (
    id INTEGER PRIMARY KEY, file TEXT NOT NULL, row INTEGER, kind TEXT NOT NULL, reason TEXT NOT NULL, subject TEXT,
    patient TEXT, encounter TEXT, file_id INTEGER, import INTEGER
  ) STRICT;
  CREATE INDEX set_aside_by_file ON set_aside (file, row);
  CREATE INDEX set_aside_by_subject ON set_aside (subject) WHERE import IS NULL;
  CREATE TABLE mended (
    id INTEGER REFERENCES set_aside ON DELETE CASCADE, import INTEGER, PRIMARY KEY (id, import)
  ) STRICT, WITHOUT ROWID;
  INSERT INTO set_aside (file, row, kind, reason, subject, import)
    SELECT file, row, kind, reason, subject, iif(kind = 'ambiguous link', NULL, 1) FROM problem;
  DROP TABLE problem;
  CREATE VIEW problem AS SELECT file, row, kind, reason, subject FROM set_aside WHERE id NOT IN (SELECT id FROM mended);

  -- Keyed hashes of removed patients' ids. All ids of one patient have the same removal number.
  CREATE TABLE removed (digest TEXT PRIMARY KEY, removal INTEGER NOT NULL, let_in_by INTEGER) STRICT, WITHOUT ROWID;
  `;
