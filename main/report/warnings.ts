import { ALL_SITES } from "../cohort/rules.ts";
import { createWarningBlock, type ReportBlock } from "./document.ts";
import { formatSiteTitle } from "./titles.ts";

/** An entry of `warnings` in results.json. */
export interface ReportWarning {
  /** A code that docs/report.md or docs/deployment.md lists. */
  kind: string;
  /** Null for a warning about the whole study. */
  site: string | null;
  text: string;
}

/** While a report has this warning, its answer to whether text adds is qualified. */
export const UNREVIEWED_PHRASE_WARNING: ReportWarning = {
  kind: "unreviewed_phrase",
  site: null,
  text:
    "A phrase that nobody has reviewed carries much of the text's gain. If it was written after discharge, these results are inflated. " +
    "Keep or exclude it on the Review screen, or with the phrases command.",
};

export function hasUnreviewedPhrase(warnings: ReportWarning[]): boolean {
  return warnings.some(({ kind }) => kind === UNREVIEWED_PHRASE_WARNING.kind);
}

/** A higher AUROC suggests data leakage. The paper's highest is 0.68. */
export const LEAKAGE_AUROC_THRESHOLD = 0.8;

/** A warning that applies to more sites gives their number instead of their names. */
const MAX_NAMED_SITES = 8;

/** Returns one block for each distinct text, prefixed with the sites that it applies to. */
export function buildWarningBlocks(warnings: ReportWarning[]): ReportBlock[] {
  const warningsByText = Map.groupBy(warnings, ({ text }) => text);
  return Array.from(warningsByText, ([text, duplicates]) => {
    const siteTitles = new Set(
      duplicates.flatMap(({ site }) => (site === null || site === ALL_SITES ? [] : [formatSiteTitle(site)])),
    );
    const prefix = siteTitles.size > MAX_NAMED_SITES ? `${siteTitles.size} sites` : [...siteTitles].join(", ");
    return createWarningBlock(prefix ? `${prefix}: ${text}` : text);
  });
}
