import { type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import type { RowFormat } from "../../api/row-formats.ts";
import { CONTACT_STATUS_TITLES } from "../../deployment/contacts/contact.ts";
import { resolveExistingPath } from "../arguments.ts";
import { openStudy } from "../open-study.ts";
import { writeStderr } from "../output.ts";
import { addStudyCommand } from "../study-command.ts";
import { printRows } from "../tables.ts";

const COLUMNS = ["list", "patient_id", "encounter_id", "note_id", "discharged", "contacted", "contacted_on"];

async function printContacts(api: Api, format: RowFormat): Promise<void> {
  const rows = (await api.contacts.list()).map(({ listNumber, status, date, ...discharge }) => ({
    list: listNumber,
    ...discharge,
    contacted: CONTACT_STATUS_TITLES[status],
    contacted_on: date,
  }));
  await printRows([{ columns: COLUMNS, rows }], format);
}

export function addContactsCommand(program: Command, api: Api): void {
  addStudyCommand(program, "contacts", "list who was followed up, or read a filled-in follow-up list back")
    .argument("[file]", "an exported list, with its Contacted column filled in")
    .addOption(new Option("--format <format>").choices(["csv", "json"]).default("csv"))
    .action(async (studyPath: string, file: string | undefined, { format }: { format: RowFormat }) => {
      const path = file === undefined ? undefined : resolveExistingPath(file);
      await openStudy(api, studyPath);
      if (path === undefined) return printContacts(api, format);
      writeStderr((await api.contacts.importFile(path)).message);
    });
}
