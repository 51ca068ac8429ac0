import { Option } from "commander";

/** The flag of every command that writes a shareable file. */
export const createEarlierNotSharedFlag = () =>
  new Option(
    "--earlier-not-shared",
    "confirm that an earlier export, which differs from this one by 1 to 10 patients, never left the site",
  );

export const createOmitBreakdownsFlag = () =>
  new Option(
    "--omit-breakdowns",
    "export without the subgroups and exclusion reasons, which can differ from an earlier export's by 1 to 10 patients",
  );
