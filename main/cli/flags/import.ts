import { InvalidArgumentError, Option } from "commander";
import { DayOrigin, NO_ID_PREFIX, NoteRowType } from "../../ingest/import-options.ts";
import { IMPORT_FIELD_NAMES } from "../../ingest/mapping/fields.ts";
import { CODE_LIST_IDS } from "../../ingest/mapping/layouts.ts";
import { VALUE_MEANING_NAMES } from "../../ingest/mapping/value-meanings.ts";
import { formatList } from "../../lib/format.ts";
import { parseList, parseWholeNumber } from "./parsers.ts";

/** Accumulates a repeatable flag. A value with a comma counts both whole and as a list. */
const collectValues = (text: string, previous: string[] = []) => [
  ...new Set([...previous, text.trim(), ...parseList(text)]),
];

const collectColumns = (column: string, previous: string[] = []) => [...previous, column];

function parseIdPrefix(text: string): string {
  // An unset shell variable must not pass for the site without a prefix.
  if (text.trim() === "") throw new InvalidArgumentError("Give a prefix, such as South, or none.");
  return text === "none" ? NO_ID_PREFIX : text;
}

function parseHeaderRow(text: string, previous: Record<string, number> = {}) {
  const match = /^(?:(.+)=)?([1-9]\d*)$/.exec(text);
  if (!match)
    throw new InvalidArgumentError("Give a row's number, such as 3, or a file's name with it, such as stays.xlsx=3.");
  return { ...previous, [match[1] ?? ""]: Number(match[2]) };
}

/** Splits "subject=choice" at its last equals sign. */
function splitAssignment(text: string, choices: readonly string[]): [subject: string, choice: string] {
  const [, subject, choice = ""] = /^(.+)=([^=]*)$/s.exec(text) ?? [];
  if (subject && choices.includes(choice)) return [subject, choice];
  throw new InvalidArgumentError(`End it with = and one of ${formatList(choices, "disjunction")}.`);
}

/** Returns a parser that accumulates a repeatable "column=choice" flag. */
function createColumnChoiceParser(choices: readonly string[]) {
  return (text: string, previous: Record<string, string> = {}) => {
    const [column, choice] = splitAssignment(text, choices);
    return { ...previous, [column]: choice };
  };
}

function parseCodeMeaning(text: string, previous: Record<string, Record<string, string>> = {}) {
  const [subject, meaning] = splitAssignment(text, VALUE_MEANING_NAMES);
  const [, column, values] = /^([^:]+):(.+)$/s.exec(subject) ?? [];
  if (!column || !values)
    throw new InvalidArgumentError("Give a column, its values and their meaning, such as outcome:7,8=died.");
  const meanings = Object.fromEntries(collectValues(values).map((value) => [value, meaning]));
  return { ...previous, [column]: { ...previous[column], ...meanings } };
}

/** Flags that control how input files are parsed. */
export const createFileParsingFlags = () => [
  new Option("--encoding <name>", "override the detected text encoding, such as windows-1252"),
  new Option("--mapping <file>", "a mapping saved by the app or by `triptych inspect --save`"),
  new Option("--date-order <order>", "for ambiguous date columns").choices(["dmy", "mdy"]),
  new Option("--header-row <[file=]number>", "override the detected header row").argParser(parseHeaderRow),
  new Option("--inpatient <values>", "values of the class column that mean an inpatient stay").argParser(collectValues),
  new Option("--not-inpatient <values>", "values of the class column that do not").argParser(collectValues),
  new Option("--leading-zeros <ids>", "whether ids such as 00123 and 123 are the same").choices(["same", "different"]),
  new Option("--column-role <column=field>", "map a column to a field, or to unused").argParser(
    createColumnChoiceParser([...IMPORT_FIELD_NAMES, "unused"]),
  ),
  new Option(
    "--code-meaning <column:values=meaning>",
    "what values of a disposition, note type or status mean",
  ).argParser(parseCodeMeaning),
  new Option("--code-list <column=list>", "the standard code list that a column uses, such as ub-04").argParser(
    createColumnChoiceParser(CODE_LIST_IDS),
  ),
  new Option("--custom-column <column>", "a column for the history model, such as a risk score").argParser(
    collectColumns,
  ),
  new Option("--day-origin <year>", "the year from which dates that are numbers count").choices(DayOrigin.options),
  new Option("--note-rows <type>", "override how the rows of a split note are joined").choices(NoteRowType.options),
  new Option("--note-width <length>", "the length at which the rows of a split note were cut").argParser(
    parseWholeNumber,
  ),
  new Option("--truncated-notes <action>", "for notes that an export has truncated").choices(["reject", "keep"]),
  new Option(
    "--id-prefix <text>",
    "distinguish these files' ids from another site's; {site} uses each row's site, and none adds no prefix",
  ).argParser(parseIdPrefix),
  new Option("--shared-patient-ids", "leave patient ids without the prefix"),
  new Option("--id-conflicts <action>", "for ids that another patient or site has").choices(["accept"]),
];

export const createImportFlags = () => [
  ...createFileParsingFlags(),
  new Option("--replace", "take out the rows of an earlier file that its new delivery lacks")
    .conflicts("keep")
    .implies({ missingRowPolicy: "replace" }),
  new Option("--keep", "keep those rows").implies({ missingRowPolicy: "keep" }),
  new Option("--include-removed", "import patients who were removed"),
];
