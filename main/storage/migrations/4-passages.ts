export const PASSAGES_SQL = `
  -- The cached result of scanning a text for label leakage, given a discharge on that day.
  CREATE TABLE passage_scan (
    body_id INTEGER NOT NULL REFERENCES body ON DELETE CASCADE, day INTEGER, search TEXT NOT NULL, passages TEXT NOT NULL
  ) STRICT;
  CREATE INDEX passage_scan_by_body ON passage_scan (body_id);
  -- The leakage passages that apply in the cohort, whether they are redacted or kept.
  CREATE TABLE passage (
    group_id TEXT, note_id TEXT, start INTEGER, end INTEGER NOT NULL, body_id INTEGER NOT NULL REFERENCES body ON DELETE CASCADE,
    PRIMARY KEY (group_id, note_id, start)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX passage_by_body ON passage (body_id);
  -- A redacted text has its own row in body, which exists as long as its source does. cohort.body_id refers to it.
  CREATE TABLE cut_body (
    source_id INTEGER REFERENCES body ON DELETE CASCADE, body_id INTEGER, PRIMARY KEY (source_id, body_id)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX cut_body_by_body ON cut_body (body_id);
  -- Each note with the text that the summarizer and the models read.
  CREATE VIEW read_note AS SELECT note_id, coalesce((
    SELECT cut_body.body_id FROM cut_body CROSS JOIN cohort ON cohort.note_id = note.note_id AND cohort.body_id = cut_body.body_id
    WHERE source_id = note.body_id), body_id) AS body_id FROM note;
  `;
