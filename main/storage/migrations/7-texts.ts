export const TEXTS_SQL = `
  -- The number of bytes of the text file that belong to committed imports.
  CREATE TABLE texts_state (length INTEGER NOT NULL) STRICT;
  INSERT INTO texts_state VALUES (0);
  `;
