import { InvalidArgumentError, Option } from "commander";
import { parseList, parseWholeNumber } from "./parsers.ts";

function parseRecoding(text: string, previous: Record<string, string> = {}): Record<string, string> {
  const separatorIndex = text.lastIndexOf("=");
  const newValue = text.slice(0, Math.max(0, separatorIndex)).trim();
  const knownValue = text.slice(separatorIndex + 1).trim();
  if (!newValue || !knownValue)
    throw new InvalidArgumentError('Give the new value and the known one, such as "State plan=Medicaid".');
  return { ...previous, [newValue]: knownValue };
}

function collectValue(text: string, previous: string[] = []): string[] {
  return [...previous, text.trim()];
}

/** The flags of `score` that concern its files as a drop. */
export const createDropFlags = () => [
  new Option("--corrects <number>", "replace the drop of this list with these files").argParser(parseWholeNumber),
  new Option("--pass-through <columns>", 'copy these columns to this list and later ones; "" for none').argParser(
    parseList,
  ),
  new Option("--recode <new=known>", "read a new value as one that the model has seen").argParser(parseRecoding),
  new Option("--accept-value <value>", "accept a new value that equals no known one").argParser(collectValue),
];
