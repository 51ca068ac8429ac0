// The meta-analysis of several sites' results.json. It publishes nothing that those files do not.
import manifest from "../../package.json" with { type: "json" };
import { ALL_SITES } from "../cohort/rules.ts";
import { MIN_CELL_SIZE } from "../evaluate/disclosure.ts";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { createParagraph, type ReportDocument, type ReportSection } from "./document.ts";
import { buildFrontMatter } from "./front-matter.ts";
import { writeReportFiles } from "./report-files.ts";
import { combinedResultsSerializer } from "./results-serializers.ts";
import type { CombinedResults, SitePrimaryResults } from "./results.ts";
import {
  buildComparisonTables,
  buildPrimaryResultBlocks,
  buildSelectedModelsTable,
  poolSiteResults,
} from "./sections/primary-results.ts";
import { isSameStudy, readSiteReports, type SiteReport } from "./site-reports.ts";
import { buildWarningBlocks, type ReportWarning } from "./warnings.ts";

export interface CombineRequest {
  /** Files named results.json, or directories to search for them. */
  paths: string[];
  outputDirectory: string;
}

export interface CombineResult {
  /** In the order of the combined report's study numbers. */
  combinedPaths: string[];
  /** Reports that are neither a study's nor a validation's. */
  skippedPaths: string[];
}

const EARLIER_VERSION_WARNING: ReportWarning = {
  kind: "earlier_version",
  site: null,
  text: "The report is from an earlier Triptych release. Its warnings appear only in its own pages, its notes were not checked for label leakage, its calibration cannot be pooled, and its adjusted confidence intervals are approximate.",
};
const MAX_LISTED_SITES = 4;
const SUPPRESSED_SITE_TEXT = `The site is excluded, because one outcome class of its test split has fewer than ${MIN_CELL_SIZE} patients.`;

function requireIndependentReports(reports: SiteReport[]): void {
  for (const [index, report] of reports.entries()) {
    const duplicate = reports.slice(0, index).find((earlier) => isSameStudy(earlier, report));
    if (duplicate) {
      throw new UserError(
        "invalid_input",
        `${duplicate.path} and ${report.path} are from the same study, whose patients would be counted twice. Remove one of them.`,
      );
    }
  }
}

/** Returns whether the reports are synthetic. Throws if only some are. */
function checkSyntheticData(reports: SiteReport[]): boolean {
  const syntheticPaths = reports.filter(({ isSynthetic }) => isSynthetic).map(({ path }) => path);
  if (syntheticPaths.length > 0 && syntheticPaths.length < reports.length) {
    throw new UserError(
      "invalid_input",
      `Synthetic results cannot be combined with real ones. Remove ${syntheticPaths.join(", ")}.`,
    );
  }
  return syntheticPaths.length > 0;
}

/**
 * Returns a site's name in the combined report. A null `site`, like all sites together, takes the names of the report's
 * sites. The study's number replaces a missing name, and prefixes one that another study also uses.
 */
function qualifySiteName(site: string | null, report: SiteReport, reports: SiteReport[]): string {
  const studyTitle = `Study ${reports.indexOf(report) + 1}`;
  const listNames = ({ siteCounts, onlySite }: SiteReport) =>
    onlySite ? [onlySite] : siteCounts.map((counts) => counts.site).filter((name) => name !== ALL_SITES);
  // Beside named sites, a study's ALL_SITES is the site of its rows without one.
  const isWholeReport = site === null || (site === ALL_SITES && report.kind !== "study");
  const names = isWholeReport ? listNames(report) : [site].filter((name) => name !== ALL_SITES);
  if (names.length === 0) return studyTitle;
  const title = names.length > MAX_LISTED_SITES ? `${names[0]} and ${names.length - 1} other sites` : formatList(names);
  const isShared = reports.some((other) => other !== report && listNames(other).some((name) => names.includes(name)));
  return isShared ? `${studyTitle}: ${title}` : title;
}

/** Excludes each site whose counts are suppressed: the first release published its metrics, which reveal those counts. */
function extractSiteResults(report: SiteReport, reports: SiteReport[]) {
  const sites: SitePrimaryResults[] = [];
  const warnings: ReportWarning[] = (report.warnings ?? [EARLIER_VERSION_WARNING]).map((warning) => ({
    ...warning,
    site: qualifySiteName(warning.site, report, reports),
  }));
  for (const selected of report.modelMetrics.filter(({ isSelected }) => isSelected)) {
    const site = qualifySiteName(selected.site, report, reports);
    const counts = report.siteCounts.find((siteCounts) => siteCounts.site === selected.site);
    if (counts && counts.testReadmissionCount !== null) {
      const comparisons = report.comparisons.filter((comparison) => comparison.site === selected.site);
      sites.push({
        site,
        noteCount: counts.testCount,
        readmissionCount: counts.testReadmissionCount,
        selected,
        comparisons,
      });
    } else if (!warnings.some((warning) => warning.site === site && warning.kind === "too_few_patients")) {
      warnings.push({ kind: "too_few_patients", site, text: SUPPRESSED_SITE_TEXT });
    }
  }
  return { sites, warnings };
}

function hasDistinctValues(values: unknown[]): boolean {
  return new Set(values).size > 1;
}

function listComparabilityWarnings(reports: SiteReport[], sites: SitePrimaryResults[]): ReportWarning[] {
  const comparisonsByQuestion = Map.groupBy(
    sites.flatMap(({ comparisons }) => comparisons),
    ({ question }) => question,
  );
  // The second model's input may differ: it can be the site's own best aspect.
  const hasDistinctPairs = comparisonsByQuestion
    .values()
    .some((comparisons) => hasDistinctValues(comparisons.map(({ a, b }) => [a.model, a.input, b.model].join())));
  const texts: string[] = [];
  if (hasDistinctValues(reports.map(({ protocolHash }) => protocolHash)))
    texts.push("These studies followed different protocols, so their results may not be comparable.");
  const outcomeTitles = new Set(reports.flatMap(({ outcomeTitle }) => outcomeTitle ?? []));
  if (outcomeTitles.size > 1) texts.push(`The pooled estimates mix different outcomes: ${formatList(outcomeTitles)}.`);
  if (hasDistinctValues(reports.map(({ kind }) => kind)))
    texts.push("The pooled estimates mix sites' own models with external validations of a frozen model.");
  if (hasDistinctPairs)
    texts.push("The sites used different pairs of models for a planned comparison, so its pooled estimate mixes them.");
  if (hasDistinctValues(sites.flatMap(({ comparisons }) => comparisons.map((test) => test.within_months === null))))
    texts.push(
      "Some sites' planned comparisons use the ordinary AUROC, because their notes are undated or their reports are from an earlier release. Calendar time can confound those, and the pooled estimates include them.",
    );
  return texts.map((text) => ({ kind: "not_comparable", site: null, text }));
}

/** Names the outcome only if every report names the same one. */
function formatCombinedTitle(reports: SiteReport[]): string {
  const outcomeTitles = reports.map(({ outcomeTitle }) => outcomeTitle);
  const sharedTitle = hasDistinctValues(outcomeTitles) ? undefined : outcomeTitles[0];
  return `${sharedTitle ?? "Readmission"} from discharge notes, across sites`;
}

function buildCombinedReport(title: string, { sites, warnings, isSynthetic }: CombinedResults): ReportDocument {
  const hasResults = sites.length > 0;
  const sections: ReportSection[] = [
    {
      title: "Findings",
      blocks: [
        ...(hasResults
          ? buildPrimaryResultBlocks(sites, warnings)
          : [createParagraph("No site has a reportable result.")]),
        ...buildWarningBlocks(warnings.filter(({ kind }) => kind !== "cohort")),
      ],
    },
    {
      title: "Results",
      blocks: hasResults ? [buildSelectedModelsTable(sites), ...buildComparisonTables(sites, warnings)] : [],
    },
    { title: "Data quality", blocks: buildWarningBlocks(warnings.filter(({ kind }) => kind === "cohort")) },
  ];
  return {
    ...buildFrontMatter(title, isSynthetic),
    sections: sections.filter(({ blocks }) => blocks.length > 0),
  };
}

export async function combineResults({ paths, outputDirectory }: CombineRequest): Promise<CombineResult> {
  const { reports, skippedPaths } = await readSiteReports(paths);
  requireIndependentReports(reports);
  const isSynthetic = checkSyntheticData(reports);

  const extracted = reports.map((report) => extractSiteResults(report, reports));
  const sites = extracted.flatMap((results) => results.sites);
  const results: CombinedResults = {
    programVersion: manifest.version,
    isSynthetic,
    warnings: [...listComparabilityWarnings(reports, sites), ...extracted.flatMap(({ warnings }) => warnings)],
    sites,
    pooled: poolSiteResults(sites),
  };
  const report = buildCombinedReport(formatCombinedTitle(reports), results);
  await writeReportFiles(outputDirectory, report, combinedResultsSerializer.serialize(results));
  return { combinedPaths: reports.map(({ path }) => path), skippedPaths };
}
