import { resolve } from "node:path";
import { Option } from "commander";
import { DEFAULT_CAPACITY_PERCENT } from "../../report/options.ts";
import { createEarlierNotSharedFlag, createOmitBreakdownsFlag } from "./differencing.ts";

export const createOutFlag = () =>
  new Option("--out <folder>", "where the report is written").argParser((text) => resolve(text)).makeOptionMandatory();

export const createReportFlags = () => [
  createOutFlag(),
  new Option(
    "--capacity <percent>",
    `the percentage of discharges that could be followed up (default: the last one given, or ${DEFAULT_CAPACITY_PERCENT})`,
  ).argParser((text) => Number(text.replace(/\s*%$/, ""))),
  createEarlierNotSharedFlag(),
  createOmitBreakdownsFlag(),
];
