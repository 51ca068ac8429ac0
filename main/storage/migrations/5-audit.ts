/** The first release recorded no user, and logged only successful jobs. */
export const AUDIT_SQL = `
  ALTER TABLE audit ADD user TEXT;
  ALTER TABLE audit ADD outcome TEXT NOT NULL DEFAULT 'done';
  UPDATE audit SET outcome = 'started' WHERE action = 'send';
  `;
