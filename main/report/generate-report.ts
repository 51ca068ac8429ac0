import { resolve } from "node:path";
import { detectDominantPhrases } from "../deployment/review/phrase-review.ts";
import type { CountGroup } from "../evaluate/differencing/count-groups.ts";
import type { BreakdownOptions } from "../evaluate/differencing/options.ts";
import { runSupplementaryAnalyses } from "../evaluate/supplementary-analyses.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { hashInputs } from "../storage/derived-setting.ts";
import type { Study } from "../storage/study.ts";
import { discloseStudy } from "./disclosure/disclosed-study.ts";
import { finalizeReport } from "./document.ts";
import { listScoreCountGroups } from "./exports/score-groups.ts";
import { guardStudyExport } from "./exports/study-export-guard.ts";
import { listReplaceableReportFiles } from "./report-directory.ts";
import {
  capacitySetting,
  getOrCreateStudyId,
  getPhraseInputs,
  lastExport,
  screenReportCache,
} from "./report-settings.ts";
import { studyResultsSerializer } from "./results-serializers.ts";
import { readStudyData, type StudyData } from "./study-data.ts";
import { buildStudyReport, buildStudyResults } from "./study-report.ts";

export interface GenerateReportOptions extends BreakdownOptions {
  /** Replaces the study's follow-up capacity. */
  capacityPercent?: number;
  /** Returns the `protocol` of results.json, which is equal for sites that followed the same protocol. */
  getProtocolHash?: () => string | null;
}

export interface ReportJobResult {
  /** Null if the report was not exported. */
  outputDirectory: string | null;
}

/**
 * Evaluates the models on the test split and caches the screen's report. With `outputDirectory`, it also exports the
 * shareable report there. If an input changes meanwhile, such as a rating, both reports are stored as stale.
 */
export async function generateReport(
  study: Study,
  outputDirectory: string | undefined,
  progress: ProgressReporter,
  { capacityPercent, getProtocolHash, ...breakdownOptions }: GenerateReportOptions = {},
): Promise<ReportJobResult> {
  const { db } = study;
  // A directory that holds another report fails here, before the evaluation.
  if (outputDirectory !== undefined)
    await listReplaceableReportFiles(outputDirectory, { kind: "study", study: getOrCreateStudyId(db) });
  if (capacityPercent !== undefined) capacitySetting.write(db, capacityPercent);

  progress.startPhase("Evaluating on the test split", 0);
  const snapshot = db.transaction(() => ({
    screenInputHashes: screenReportCache.hashInputs(db),
    exportInputHashes: lastExport.hashInputs(db),
    data: readStudyData(db),
  }))();
  const { notes, evaluations } = snapshot.data;
  const supplementaryAnalyses = await runSupplementaryAnalyses(db, notes, evaluations, progress);
  detectDominantPhrases(db, evaluations, progress);
  const phraseInputs = getPhraseInputs(db);
  const phraseHashes = hashInputs(phraseInputs);
  const data: StudyData = { ...snapshot.data, ...phraseInputs, supplementaryAnalyses };

  progress.startPhase("Computing the curves", 0);
  const screenReport = finalizeReport(buildStudyReport(discloseStudy(data, "screen")), { numbered: false });
  screenReportCache.write(db, screenReport, { ...snapshot.screenInputHashes, ...phraseHashes });
  if (outputDirectory === undefined) return { outputDirectory: null };

  progress.startPhase("Writing the report", 0);
  const scoreGroups: CountGroup[] = [];
  const disclosed = discloseStudy(data, "shared", {
    ...breakdownOptions,
    onPartition: (site, partition) => scoreGroups.push(...listScoreCountGroups(site, partition)),
  });
  const recordExport = guardStudyExport(db, data, scoreGroups, breakdownOptions);
  const results = buildStudyResults(disclosed, getOrCreateStudyId(db), getProtocolHash?.() ?? null);
  // Only an export needs the PDF, chart and workbook libraries.
  const { writeReportFiles } = await import("./report-files.ts");
  await writeReportFiles(outputDirectory, buildStudyReport(disclosed), studyResultsSerializer.serialize(results));
  recordExport();
  lastExport.write(
    db,
    { outputDirectory, studyDirectory: resolve(study.directory) },
    { ...snapshot.exportInputHashes, ...phraseHashes },
  );
  return { outputDirectory };
}
