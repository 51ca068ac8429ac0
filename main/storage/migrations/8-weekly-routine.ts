const PATIENT_SEARCH_SQL = `
  -- A patient can be found, and removed, even if only replaced, undone or rejected rows have their id.
  CREATE INDEX imported_row_by_patient ON imported_row (coalesce(entry ->> 'patient_id', entry ->> 'folder') COLLATE NOCASE);
  CREATE INDEX set_aside_by_patient ON set_aside (patient COLLATE NOCASE);
  `;

const DROPS_SQL = `
  -- The names of the columns that pass through from the batch's files to its list, as JSON.
  ALTER TABLE batch ADD pass_through TEXT NOT NULL DEFAULT '[]';

  -- A drop is the files of one batch. last_import is the number of the study's latest import at that time,
  -- and ranges lists the dates for which the drop has admissions, as JSON.
  CREATE TABLE batch_drop (
    batch INTEGER PRIMARY KEY REFERENCES batch ON DELETE CASCADE, last_import INTEGER NOT NULL,
    stay_count INTEGER NOT NULL, ranges TEXT NOT NULL
  ) STRICT;
  -- A drop's version of a row of stay, diagnosis, person or merger. entry is null if the drop deletes the row.
  -- admitted and discharged are set for inpatient stays only.
  CREATE TABLE drop_record (
    target TEXT, key TEXT, batch INTEGER REFERENCES batch_drop ON DELETE CASCADE, patient_id TEXT,
    admitted TEXT, discharged TEXT, entry TEXT, PRIMARY KEY (target, key, batch)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX drop_record_by_patient ON drop_record (patient_id);
  CREATE INDEX drop_record_by_batch ON drop_record (batch);
  -- A discharge summary that arrived before its stay's discharge. entry is its row of the table note.
  CREATE TABLE drop_note (
    batch INTEGER NOT NULL REFERENCES batch_drop ON DELETE CASCADE, note_id TEXT NOT NULL, patient_id TEXT,
    encounter_id TEXT NOT NULL, entry TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (batch, note_id)
  ) STRICT;
  CREATE INDEX drop_note_by_encounter ON drop_note (encounter_id);
  -- The follow-up contact after a discharge. It is not tied to a list, so it survives rescoring. date is YYYY-MM-DD.
  CREATE TABLE contact (
    discharge_key TEXT PRIMARY KEY, patient_id TEXT NOT NULL, encounter_id TEXT, note_id TEXT, discharged TEXT,
    list_number INTEGER NOT NULL, status TEXT NOT NULL CHECK (status IN ('reached', 'attempted')), date TEXT
  ) STRICT, WITHOUT ROWID;
  `;

const PROVENANCE_SQL = `
  -- A training or a recalibration in this study. uuid is that of the model it gave. The row outlives that model.
  -- is_recorded is 0 for one that another copy of the study ran, whose patients are unknown here.
  CREATE TABLE origin (
    id INTEGER PRIMARY KEY, uuid TEXT NOT NULL UNIQUE,
    is_recorded INTEGER NOT NULL DEFAULT 1, has_removed_patient INTEGER NOT NULL DEFAULT 0
  ) STRICT;
  -- The notes that an origin was trained or tested on. day is the discharge date, in days since 1970.
  CREATE TABLE origin_note (
    origin_id INTEGER REFERENCES origin, note_id TEXT, patient_id TEXT NOT NULL, day INTEGER,
    is_trained_on INTEGER NOT NULL, PRIMARY KEY (origin_id, note_id)
  ) STRICT, WITHOUT ROWID;
  -- The patients that an origin's fallback model was trained on.
  CREATE TABLE origin_patient (
    origin_id INTEGER REFERENCES origin, patient_id TEXT, PRIMARY KEY (origin_id, patient_id)
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE frozen_origin (
    frozen_id INTEGER REFERENCES frozen ON DELETE CASCADE, origin_id INTEGER REFERENCES origin,
    PRIMARY KEY (frozen_id, origin_id)
  ) STRICT, WITHOUT ROWID;
  -- The key of the digests by which the study recognizes its models.
  CREATE TABLE origin_key (key BLOB NOT NULL) STRICT;
  INSERT INTO origin_key VALUES (randomblob(32));

  INSERT OR IGNORE INTO origin (uuid) SELECT value ->> 'mark' FROM frozen WHERE id IN (SELECT frozen_id FROM frozen_note);
  INSERT INTO frozen_origin SELECT frozen.id, origin.id FROM frozen JOIN origin ON uuid = value ->> 'mark';
  INSERT OR IGNORE INTO origin_note
    SELECT origin_id, note_id, patient_id, day, learnt FROM frozen_note JOIN frozen_origin USING (frozen_id);
  DROP TABLE frozen_note;
  `;

const EXPORT_HISTORY_SQL = `
  -- The patients behind the exact counts of a shareable report, or of a part of the frozen model model_uuid.
  -- date is that of the last export, or null if there has been none.
  CREATE TABLE export_counts (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, date TEXT, model_uuid TEXT, model_part TEXT, value TEXT NOT NULL
  ) STRICT;
  -- The cohort stands in for the notes of a study report that was exported before this table existed.
  WITH stay_row AS (SELECT row_number() OVER (ORDER BY rowid) - 1 AS row_index, * FROM cohort),
    stay_group AS (
      SELECT json_group_array(row_index) AS stays FROM stay_row
      UNION SELECT json_group_array(row_index)
      FROM stay_row, json_each('[0, 1]') AS by_site, json_each('[null, 0, 1]') AS outcome,
        json_each('["train dev test", "train dev", "train", "dev", "test"]') AS splits
      WHERE excluded IS NULL AND instr(splits.value, split) AND label = coalesce(outcome.value, label)
      GROUP BY iif(by_site.value, site, NULL), outcome.value, splits.value HAVING count(DISTINCT patient_id) > 10)
  INSERT INTO export_counts (title, date, value)
  SELECT 'the study report', substr(at, 1, 10), json_object(
    'patients', json((SELECT json_group_array(patient_id ORDER BY row_index) FROM stay_row)),
    'groups', json((SELECT json_group_array(json_object('name', 'stays', 'stays', json(stays))) FROM stay_group)))
  FROM (SELECT max(at) AS at FROM audit WHERE action = 'report' AND outcome = 'done')
  WHERE at NOT NULL AND EXISTS (SELECT 1 FROM setting WHERE key = 'report');
  -- The figures of the periods that one monitoring export has closed. last_day is in days since 1970.
  CREATE TABLE closed_span (
    model_uuid TEXT, last_day INTEGER, value TEXT NOT NULL, PRIMARY KEY (model_uuid, last_day)
  ) STRICT;
  `;

const SUMMARY_ALIAS_SQL = `
  -- An extractive summary configuration without its instruction, which does not affect the text.
  CREATE TABLE recipe_alias (digest TEXT PRIMARY KEY, recipe_id INTEGER NOT NULL REFERENCES recipe) STRICT;
  `;

export const WEEKLY_ROUTINE_SQL = [
  PATIENT_SEARCH_SQL,
  DROPS_SQL,
  PROVENANCE_SQL,
  EXPORT_HISTORY_SQL,
  SUMMARY_ALIAS_SQL,
].join("");
