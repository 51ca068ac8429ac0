// Finds and reads the results.json files that sites have sent.
import { globSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { RESULTS_FILE_NAME } from "./report-file-names.ts";
import { ReceivedResultsFile, ResultsFileKind } from "./results-serializers.ts";
import type { ReceivedResults } from "./results.ts";

export interface SiteReport extends ReceivedResults {
  path: string;
}

const COMBINABLE_KINDS = ["study", "validation"];

/** Returns the `kind` of the results.json at `path`. */
export function readReportKind(path: string): Promise<string> {
  return readJsonFile(path, ResultsFileKind);
}

function findResultsFiles(directory: string): string[] {
  const relativePaths = globSync(`**/${RESULTS_FILE_NAME}`, { cwd: directory });
  if (relativePaths.length === 0)
    throw new UserError("not_found", `${directory} contains no results.json. Put each site's report folder in it.`);
  return relativePaths.map((relativePath) => join(directory, relativePath)).sort();
}

/**
 * Each of `inputPaths` is a results.json, or a directory that is searched recursively. A report of a kind that cannot
 * be combined is an error if it is given directly, and is listed in `skippedPaths` if the search found it.
 */
export async function readSiteReports(
  inputPaths: string[],
): Promise<{ reports: SiteReport[]; skippedPaths: string[] }> {
  const reports: SiteReport[] = [];
  const skippedPaths: string[] = [];
  const seenRealPaths = new Set<string>();
  for (const inputPath of inputPaths) {
    const isDirectory = statSync(inputPath).isDirectory();
    for (const path of isDirectory ? findResultsFiles(inputPath) : [inputPath]) {
      const realPath = realpathSync(path);
      if (seenRealPaths.has(realPath))
        throw new UserError("invalid_argument", `${path} is given twice. Give each site's results once.`);
      seenRealPaths.add(realPath);

      const kind = await readReportKind(path);
      if (COMBINABLE_KINDS.includes(kind)) {
        reports.push({ ...(await readJsonFile(path, ReceivedResultsFile)), path });
      } else if (isDirectory) {
        skippedPaths.push(path);
      } else {
        const message = `${path} is a ${kind} report. Only study and validation reports can be combined.`;
        throw new UserError("invalid_input", message);
      }
    }
  }
  if (reports.length === 0) {
    throw new UserError(
      "not_found",
      `No study or validation report was found in ${inputPaths.join(", ")}. Put each site's report folder in one folder, and choose that.`,
    );
  }
  return { reports, skippedPaths };
}

/** One fingerprint for all of the report's counts and metrics, and one for each site whose counts are published. */
function listFingerprints({ siteCounts, modelMetrics }: SiteReport): Set<string> {
  const completeCounts = siteCounts.filter(
    ({ noteCount, readmissionCount, testReadmissionCount }) => noteCount && readmissionCount && testReadmissionCount,
  );
  return new Set([[siteCounts, modelMetrics], ...completeCounts].map((value) => JSON.stringify(value)));
}

/** Compares fingerprints as well as ids, because one extract can be imported into two studies, and the first release had no ids. */
export function isSameStudy(first: SiteReport, second: SiteReport): boolean {
  if (first.studyId !== undefined && first.studyId === second.studyId) return true;
  return !listFingerprints(first).isDisjointFrom(listFingerprints(second));
}
