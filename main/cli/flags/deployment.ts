import { resolve } from "node:path";
import { Option } from "commander";
import { parsePositiveInteger } from "./parsers.ts";

/** Flags of every command that applies a frozen model to notes. */
export const createSummarizerSourceFlags = () => [
  new Option("--summarizer <file>", "the model's language model, if the library lacks it").argParser((path) =>
    resolve(path),
  ),
  new Option("--server <url>", "the server that wrote the model's summaries"),
];

export const createListFlags = () => [
  new Option("--from <date>", "the first day of discharge, such as 2026-03-02"),
  new Option("--to <date>", "the last day of discharge"),
  new Option("--top <number>", "only the follow-up list: this many patients, one row for each").argParser(
    parsePositiveInteger,
  ),
  new Option("--format <format>").choices(["csv", "json"]).default("csv"),
];

export const createDataEndFlag = (defaultDescription: string) =>
  new Option("--data-end <date>", `the last day of the data, or auto or none (default: ${defaultDescription})`);
