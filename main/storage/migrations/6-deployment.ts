export const DEPLOYMENT_SQL = `
  -- value is the frozen model, and outbound is its exported form. Their fitted states are files in weights/.
  CREATE TABLE frozen (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE, received INTEGER NOT NULL,
    serving INTEGER NOT NULL DEFAULT 0, value TEXT NOT NULL, outbound TEXT NOT NULL
  ) STRICT;
  CREATE UNIQUE INDEX frozen_serving ON frozen (serving) WHERE serving;
  CREATE TABLE frozen_file (
    frozen_id INTEGER REFERENCES frozen ON DELETE CASCADE, file TEXT, PRIMARY KEY (frozen_id, file)
  ) STRICT, WITHOUT ROWID;
  -- The notes that a frozen model was trained or tested on. day is the discharge date, in days since 1970.
  CREATE TABLE frozen_note (
    frozen_id INTEGER REFERENCES frozen ON DELETE CASCADE, note_id TEXT, patient_id TEXT NOT NULL, day INTEGER,
    learnt INTEGER NOT NULL, PRIMARY KEY (frozen_id, note_id)
  ) STRICT, WITHOUT ROWID;

  -- Each scored batch of new notes. frozen and mark are its model's name and UUID, which remain if the model is deleted.
  CREATE TABLE batch (
    number INTEGER PRIMARY KEY AUTOINCREMENT, at TEXT NOT NULL, frozen TEXT, mark TEXT, days INTEGER NOT NULL,
    aspects TEXT NOT NULL, notices TEXT NOT NULL
  ) STRICT;
  -- place is the rank by descending risk. listed is 1 for the rows of a list that was printed or saved.
  CREATE TABLE batch_row (
    batch INTEGER NOT NULL REFERENCES batch ON DELETE CASCADE, place INTEGER NOT NULL, note_id TEXT, patient_id TEXT,
    risk REAL, listed INTEGER NOT NULL DEFAULT 0, detail TEXT NOT NULL, UNIQUE (batch, place)
  ) STRICT;
  CREATE INDEX batch_row_by_patient ON batch_row (patient_id, batch);
  CREATE INDEX batch_row_listed ON batch_row (batch) WHERE listed;
  -- Summaries and sentences, which are large and rarely read, so they are stored apart from batch_row.
  CREATE TABLE batch_text (
    batch INTEGER NOT NULL, place INTEGER NOT NULL, detail TEXT NOT NULL, UNIQUE (batch, place),
    FOREIGN KEY (batch, place) REFERENCES batch_row (batch, place) ON DELETE CASCADE
  ) STRICT;

  INSERT INTO batch
    SELECT 1, coalesce((SELECT max(at) FROM audit WHERE action = 'score'), strftime('%Y-%m-%dT%H:%M:%fZ')), NULL, NULL,
      coalesce((SELECT value ->> '$.rules.window' FROM setting WHERE key = 'cohort'), 30),
      (SELECT json_group_array(value ->> 'aspect') FROM json_each(detail, '$.aspects')), '[]'
    FROM scored LIMIT 1;
  INSERT INTO batch_row (batch, place, note_id, patient_id, risk, detail)
    SELECT 1, row_number() OVER (ORDER BY risk DESC, note_id), note_id, patient_id, risk, json_remove(detail, '$.aspects', '$.sentences')
    FROM scored;
  INSERT INTO batch_text
    SELECT 1, place, json_object('aspects', scored.detail -> 'aspects', 'sentences', scored.detail -> 'sentences')
    FROM batch_row JOIN scored USING (note_id);
  DROP TABLE scored;
  `;
