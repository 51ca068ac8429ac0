// Decides whether a report may replace the files in its output directory.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { readJsonFile } from "../lib/json-file.ts";
import {
  HTML_FILE_NAME,
  IMAGE_DIRECTORY_NAME,
  PDF_FILE_NAME,
  RESULTS_FILE_NAME,
  WORKBOOK_FILE_NAME,
} from "./report-file-names.ts";
import { ResultsFileKind } from "./results-serializers.ts";

const IMAGE_FILE_PATTERN = /^(figure|table)-\d+\.(svg|png)$/;

/** The keys of a results.json that say whose report it is. The stored results of any report have this shape. */
export interface ReportIdentity {
  kind: string;
  /** The study's random id. A combined report has none. */
  study?: string;
  /** The model's UUID, in a validation or monitoring report. Ignored for a study report, where it is the protocol's hash. */
  protocol?: string | null;
}

const StoredIdentity = z.object({ study: z.string().optional(), protocol: z.string().nullish() });

function listReportFiles(directory: string): string[] {
  const imageDirectory = join(directory, IMAGE_DIRECTORY_NAME);
  const hasImages = statSync(imageDirectory, { throwIfNoEntry: false })?.isDirectory();
  const imagePaths = (hasImages ? readdirSync(imageDirectory) : [])
    .filter((fileName) => IMAGE_FILE_PATTERN.test(fileName))
    .map((fileName) => join(IMAGE_DIRECTORY_NAME, fileName));
  return [RESULTS_FILE_NAME, HTML_FILE_NAME, PDF_FILE_NAME, WORKBOOK_FILE_NAME, ...imagePaths].filter((relativePath) =>
    existsSync(join(directory, relativePath)),
  );
}

/** Returns undefined if the directory has no readable results.json. */
async function readIdentity(directory: string): Promise<ReportIdentity | undefined> {
  const path = join(directory, RESULTS_FILE_NAME);
  if (!existsSync(path)) return undefined;
  try {
    return { ...(await readJsonFile(path, StoredIdentity)), kind: await readJsonFile(path, ResultsFileKind) };
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}

/** Returns a noun phrase for the `existing` report, or undefined if it is an earlier version of `report`. */
function describeConflict(existing: ReportIdentity, report: ReportIdentity): string | undefined {
  if (existing.kind !== report.kind) return `a ${existing.kind} report`;
  if (existing.study !== report.study)
    return existing.study === undefined ? "a report that does not identify its study" : "another study's report";
  if (report.kind !== "study" && report.protocol && existing.protocol !== report.protocol)
    return `the ${existing.kind} report of another model`;
  return undefined;
}

/**
 * Returns the files of the earlier version of `report` in `directory`, as `replacedPaths` for `writeOutputFiles`. Throws
 * if the directory holds any other report, or a file with a report's name. Call it before a long run too, to fail early.
 */
export async function listReplaceableReportFiles(directory: string, report: ReportIdentity): Promise<string[]> {
  const existingPaths = listReportFiles(directory);
  if (existingPaths.length === 0) return [];
  const existing = await readIdentity(directory);
  const conflict = existing ? describeConflict(existing, report) : `a file named ${existingPaths[0]}`;
  if (conflict === undefined) return existingPaths;
  throw new UserError(
    "already_exists",
    `${directory} contains ${conflict}, which this report would overwrite. Choose another folder (--out).`,
  );
}
