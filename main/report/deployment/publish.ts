// The steps that the validation report and the monitoring report share.
import manifest from "../../../package.json" with { type: "json" };
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import type { Database } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import type { ReportDocument, ReportSection } from "../document.ts";
import { buildFrontMatter } from "../front-matter.ts";
import { listReplaceableReportFiles } from "../report-directory.ts";
import { getOrCreateStudyId } from "../report-settings.ts";
import { type DeploymentResults, deploymentResultsSerializer } from "./results-serializers.ts";

/** A report as it is composed for one audience. */
export interface DeploymentReportContent {
  title: string;
  sections: ReportSection[];
  results: Pick<DeploymentResults, "kind" | "site" | "warnings" | "entries" | "noteStatistics">;
}

const SUPPRESSION_NOTICE = `Results that are based on 1 to ${MIN_CELL_SIZE - 1} patients are merged or suppressed.`;

/**
 * Throws if `outputDirectory` holds anything but this study's earlier report of the same kind and, if `modelUuid` is
 * given, the same model. Call it before the run, which can take hours.
 */
export async function requireReplaceableReport(
  db: Database,
  outputDirectory: string | undefined,
  kind: DeploymentResults["kind"],
  modelUuid?: string,
): Promise<void> {
  if (outputDirectory === undefined) return;
  await listReplaceableReportFiles(outputDirectory, { kind, study: getOrCreateStudyId(db), protocol: modelUuid });
}

export function buildScreenReport(db: Database, { title, sections }: DeploymentReportContent): ReportDocument {
  return { ...buildFrontMatter(title, isSyntheticStudy(db)), sections };
}

/** Unless the study is synthetic, `content` must have been composed under disclosure control. */
export async function exportReport(
  db: Database,
  modelUuid: string,
  outputDirectory: string,
  { title, sections, results }: DeploymentReportContent,
): Promise<void> {
  const isSynthetic = isSyntheticStudy(db);
  const storedResults = deploymentResultsSerializer.serialize({
    ...results,
    programVersion: manifest.version,
    isSynthetic,
    studyId: getOrCreateStudyId(db),
    modelUuid,
  });
  // The PDF and image renderers are slow to load.
  const { writeReportFiles } = await import("../report-files.ts");
  const frontMatter = buildFrontMatter(title, isSynthetic, ...(isSynthetic ? [] : [SUPPRESSION_NOTICE]));
  await writeReportFiles(outputDirectory, { ...frontMatter, sections }, storedResults);
}
