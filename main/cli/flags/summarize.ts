import { resolve } from "node:path";
import { Option } from "commander";
import { EXTRACTIVE } from "../../summarize/options.ts";
import { parseList, parseWholeNumber } from "./parsers.ts";

export const createSummarizeFlags = () => [
  new Option("--summarizer <model>", "a .gguf file, or extractive").argParser((text) =>
    text === EXTRACTIVE ? text : resolve(text),
  ),
  new Option(
    "--aspects <names>",
    "such as plain,riskfactor,timeline,medications,trauma,comorbidities (default: as last time)",
  ).argParser(parseList),
  new Option(
    "--prompts <file>",
    "prompts and aspects of your own, in the JSON that `triptych export STUDY prompts` gives",
  ),
  new Option("--server <url>", "send the notes to the site's own vLLM or llama-server instead"),
  new Option("--server-model <name>", "the server's model to use"),
  new Option("--concurrency <notes>", "the maximum number of notes at the server at once (default: 8)").argParser(
    parseWholeNumber,
  ),
  new Option("--limit <notes>", "summarize a fixed random sample of this size").argParser(parseWholeNumber),
  new Option("--max-tokens <tokens>", "the maximum summary length (default: 512)").argParser(parseWholeNumber),
];
