import { InvalidArgumentError, Option } from "commander";
import { parseCodeRanges } from "../../cohort/icd-code-ranges.ts";
import { OutcomeKind } from "../../cohort/rules.ts";
import { parseList, parseWholeNumber } from "./parsers.ts";

function parseAgeRange(text: string) {
  const match = /^(\d+)\s*[-–]\s*(\d+)$/.exec(text);
  if (match) return { min: Number(match[1]), max: Number(match[2]) };
  if (text !== "any") throw new InvalidArgumentError("Give a range such as 18-65, or any.");
  return text;
}

function parseDiagnoses(text: string) {
  return text === "any" ? text : parseCodeRanges(text);
}

function parseDataEnd(text: string): string {
  if (!/^(auto|none|\d{4}-\d\d-\d\d)$/.test(text))
    throw new InvalidArgumentError("Give a date such as 2024-12-31, auto or none.");
  return text;
}

/** The study keeps each rule, so a rule that a flag turns on needs a flag that turns it off. */
function createToggleFlags(name: string, description: string): Option[] {
  return [new Option(`--${name}`, description), new Option(`--no-${name}`, `undo --${name}`)];
}

export const createCohortFlags = () => [
  new Option("--defaults", "reset the study's cohort rules; otherwise a rule without a flag stays as it is"),
  new Option("--rule <rule>", "how readmissions are counted (default: standard)").choices(["standard", "cms-like"]),
  new Option("--outcome <outcome>", "which readmissions count (default: any)").choices(OutcomeKind.options),
  ...createToggleFlags("count-deaths", "count a death within the window as the outcome"),
  new Option("--window <days>", "days after discharge in which a readmission counts (default: 30)").argParser(
    parseWholeNumber,
  ),
  new Option("--ages <range>", "years at admission, or any (default: 18-65)").argParser(parseAgeRange),
  new Option(
    "--diagnoses <codes>",
    "prefixes or ranges of ICD codes, such as F20-F39, or any (default: F2,F3)",
  ).argParser(parseDiagnoses),
  ...createToggleFlags("principal", "count only the principal diagnosis"),
  new Option(
    "--data-end <date>",
    "the last day that the extract covers, or none (default: auto, its latest date)",
  ).argParser(parseDataEnd),
  new Option("--note-cutoff <days>", "days after discharge by which a note must be filed (default: 3)").argParser(
    parseWholeNumber,
  ),
  new Option("--split <by>", "how notes are split (default: patient)").choices(["patient", "time"]),
  ...createToggleFlags("pooled", "train one model for all sites together"),
  new Option("--outcome-text <action>", "for passages with clear label leakage (default: cut)").choices([
    "cut",
    "keep",
  ]),
  new Option("--boilerplate <action>", "for passages that most notes share, and padding (default: keep)").choices([
    "keep",
    "skip",
  ]),
  new Option("--keep-passages <groups>", "groups from `triptych passages` to keep despite their redaction").argParser(
    parseList,
  ),
  new Option("--cut-passages <groups>", "groups from `triptych passages` to redact despite weaker evidence").argParser(
    parseList,
  ),
];
