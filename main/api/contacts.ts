// Follow-up contacts. Every access is written to the audit log, without patient ids.
import { z } from "zod";
import { listContacts } from "../deployment/contacts/contact-repository.ts";
import { Contact } from "../deployment/contacts/contact.ts";
import { formatContactImport, importContacts, recordContact } from "../deployment/contacts/record-contacts.ts";
import { listRankedRows } from "../deployment/scoring/batch-repository.ts";
import { UserError } from "../lib/errors.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { studyProcedure } from "./procedure.ts";

export const contactsRouter = {
  list: studyProcedure.handler(({ context: { study, db } }) => {
    appendAuditEntry(study, "export", "contacts");
    return listContacts(db);
  }),

  /** Sets the contact of one row of list `number`. A null `contact` deletes it. */
  record: studyProcedure
    .input(z.object({ number: z.int(), position: z.int(), contact: Contact.nullable() }))
    .handler(({ input: { number, position, contact }, context: { study, db } }) => {
      const row = listRankedRows(db, number).find((rankedRow) => rankedRow.position === position);
      if (!row) throw new UserError("not_found", `The patient in row ${position} is no longer on list ${number}.`);
      recordContact(db, row, number, contact);
      appendAuditEntry(study, "contacts", `list ${number}, row ${position}`);
    }),

  /** Reads a filled-in list from the given path. It stores nothing if any value is invalid. */
  importFile: studyProcedure
    .input(z.string().min(1))
    .handler(async ({ input: path, context: { engine, study, db } }) => {
      engine.pathAllowlist.requireAllowed(path);
      const { readContactFile } = await import("../deployment/contacts/contact-file.ts");
      const result = importContacts(db, await readContactFile(path));
      const message = formatContactImport(result);
      appendAuditEntry(study, "contacts", message);
      return { ...result, message };
    }),
};
