export const INITIAL_SCHEMA_SQL = `
  CREATE TABLE setting (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
  CREATE TABLE audit (id INTEGER PRIMARY KEY, at TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL) STRICT;

  -- Each distinct note text, stored apart from the notes so that listing them is fast and identical notes share summaries.
  CREATE TABLE body (id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, packed BLOB NOT NULL) STRICT;
  CREATE VIEW body_text AS SELECT id, unpack(packed) AS text FROM body;
  CREATE TABLE note (
    note_id TEXT PRIMARY KEY, body_id INTEGER REFERENCES body, length INTEGER, patient_id TEXT, encounter_id TEXT,
    site TEXT, label INTEGER, split TEXT, filed TEXT, written TEXT, type TEXT, status TEXT, age INTEGER, codes TEXT,
    sex TEXT, race TEXT, payer TEXT
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX note_by_body ON note (body_id);
  CREATE INDEX note_by_patient ON note (patient_id);
  CREATE TABLE stay (
    encounter_id TEXT PRIMARY KEY, patient_id TEXT, admitted TEXT, discharged TEXT, inpatient INTEGER, died INTEGER,
    planned INTEGER, against_advice INTEGER, site TEXT, label INTEGER, split TEXT, age INTEGER, born TEXT, codes TEXT,
    sex TEXT, race TEXT, payer TEXT
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX stay_by_patient ON stay (patient_id);
  CREATE TABLE diagnosis (encounter_id TEXT PRIMARY KEY, principal TEXT, codes TEXT) STRICT, WITHOUT ROWID;
  CREATE TABLE person (
    patient_id TEXT PRIMARY KEY, born TEXT, birth_year INTEGER, age INTEGER, death_date TEXT, sex TEXT, race TEXT
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE problem (file TEXT NOT NULL, row INTEGER, kind TEXT NOT NULL, reason TEXT NOT NULL, subject TEXT) STRICT;
  CREATE INDEX problem_by_file ON problem (file, row);

  -- The full-text index records which texts contain a word, without positions. It covers body ids up to last_id.
  CREATE VIRTUAL TABLE search USING fts5 (text, content = body_text, content_rowid = id, detail = none, columnsize = 0);
  INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
  CREATE TABLE search_state (last_id INTEGER NOT NULL) STRICT;
  INSERT INTO search_state VALUES (0);
  CREATE TRIGGER unindex AFTER DELETE ON body WHEN old.id <= (SELECT last_id FROM search_state) BEGIN
    INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, unpack(old.packed));
  END;

  CREATE TABLE signature (body_id INTEGER PRIMARY KEY REFERENCES body ON DELETE CASCADE, bins BLOB NOT NULL) STRICT;
  CREATE TABLE cohort (
    encounter_id TEXT, patient_id TEXT NOT NULL, note_id TEXT, site TEXT NOT NULL, label INTEGER, split TEXT,
    excluded TEXT, next_encounter_id TEXT, days_to_readmission INTEGER, body_id INTEGER,
    after_return INTEGER NOT NULL, age INTEGER, sex TEXT, race TEXT, payer TEXT, diagnosis TEXT,
    past_year INTEGER, days_since_last INTEGER, stay_days INTEGER
  ) STRICT;
  CREATE INDEX cohort_by_note ON cohort (note_id);
  CREATE INDEX cohort_by_patient ON cohort (patient_id);
  CREATE INDEX cohort_eligible ON cohort (site, body_id) WHERE excluded IS NULL;

  -- A summary configuration: the hash of one aspect's prompt, the model's checksum and the sampler settings.
  CREATE TABLE recipe (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE) STRICT;
  CREATE TABLE summary (
    body_id INTEGER NOT NULL REFERENCES body ON DELETE CASCADE, recipe_id INTEGER NOT NULL REFERENCES recipe,
    flaw TEXT, in_parts INTEGER NOT NULL, text TEXT NOT NULL, UNIQUE (body_id, recipe_id)
  ) STRICT;
  CREATE INDEX summary_by_recipe ON summary (recipe_id, flaw, body_id);
  CREATE INDEX summary_in_parts ON summary (recipe_id) WHERE in_parts;
  CREATE TABLE rating (
    body_id INTEGER REFERENCES body ON DELETE CASCADE, recipe_id INTEGER, verdict TEXT NOT NULL, PRIMARY KEY (body_id, recipe_id)
  ) STRICT, WITHOUT ROWID;
  -- A language model's zero-shot probability of readmission.
  CREATE TABLE answer (
    body_id INTEGER REFERENCES body ON DELETE CASCADE, recipe_id INTEGER, probability REAL NOT NULL, PRIMARY KEY (body_id, recipe_id)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE run (
    id INTEGER PRIMARY KEY AUTOINCREMENT, site TEXT NOT NULL, model TEXT NOT NULL, input TEXT NOT NULL,
    seed INTEGER NOT NULL, basis TEXT NOT NULL, method TEXT NOT NULL, device TEXT NOT NULL, seconds REAL NOT NULL,
    truncated INTEGER NOT NULL, failure TEXT, kept TEXT, intercept REAL, slope REAL, UNIQUE (site, model, input, seed)
  ) STRICT;
  -- held_out is a train or dev note's out-of-fold score, from a fit that excluded its patient.
  CREATE TABLE prediction (
    run_id INTEGER NOT NULL REFERENCES run ON DELETE CASCADE, note_id TEXT NOT NULL,
    probability REAL, risk REAL, held_out REAL, PRIMARY KEY (run_id, note_id)
  ) STRICT, WITHOUT ROWID;

  -- The most recently scored batch of new notes, which is not part of the cohort.
  CREATE TABLE scored (note_id TEXT PRIMARY KEY, patient_id TEXT NOT NULL, risk REAL NOT NULL, detail TEXT NOT NULL) STRICT;
  `;
