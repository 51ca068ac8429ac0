// What the tables of refitted models share.
import { MAX_REFIT_TEST_NOTES_PER_SITE, MAX_REFIT_TRAINING_NOTES, type RefitDesign } from "../../evaluate/refit.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import { findRefit } from "../disclosure/refits.ts";
import type { TableBlock } from "../document.ts";
import {
  EN_DASH,
  formatDisclosedCount,
  formatEstimate,
  formatOutcomeCounts,
  joinSentences,
  ROUNDED_COUNTS_NOTE,
} from "../format.ts";
import { formatSiteTitle } from "../titles.ts";

/** No refit of a smaller study reaches the limits on its training and test notes. */
const MIN_SAMPLED_STUDY_SIZE = 5000;

interface RefitTableOptions {
  caption: string;
  /** The title of the column that names each row's design. */
  designHeader: string;
  /** The reference comes first. A site is listed only if it has a result for another design too. */
  designTitles: [RefitDesign, title: string][];
  note: string;
}

/** Returns no table if no site has a result beside its reference. */
export function buildRefitTable(study: DisclosedStudy, options: RefitTableOptions): TableBlock[] {
  const { refits, siteCounts, hasDisclosureControl } = study;
  const { caption, designHeader, designTitles } = options;
  const results = [...new Set(refits.map(({ site }) => site))].flatMap((site) => {
    const siteResults = designTitles.flatMap(([design, title]) => {
      const refit = findRefit(refits, design, site);
      return refit ? [{ ...refit, title }] : [];
    });
    return siteResults.some(({ design }) => design !== designTitles[0]![0]) ? siteResults : [];
  });
  if (results.length === 0) return [];
  const hasSiteColumn = siteCounts.length > 1;
  const models = (["history", "joint"] as const).filter((model) => results.some((result) => result[model]));
  const rows = results.map(({ site, title, counts, ...aurocs }) => [
    ...(hasSiteColumn ? [site === null ? "All sites" : formatSiteTitle(site)] : []),
    title,
    ...formatOutcomeCounts(counts),
    ...models.map((model) => (aurocs[model] ? formatEstimate(aurocs[model], 2) : "not estimable")),
  ]);
  const noteCount = siteCounts.reduce((sum, counts) => sum + counts.noteCount, 0);
  const labelHeader = [...(hasSiteColumn ? ["Site"] : []), designHeader];
  const modelTitles = { history: "AUROC of History", joint: "AUROC of Joint" };
  const note = joinSentences(
    options.note,
    noteCount > MIN_SAMPLED_STUDY_SIZE &&
      `Larger sets are sampled down to about ${formatDisclosedCount(MAX_REFIT_TRAINING_NOTES)} training notes, and ${formatDisclosedCount(MAX_REFIT_TEST_NOTES_PER_SITE)} test notes for each site.`,
    hasDisclosureControl && ROUNDED_COUNTS_NOTE,
    rows.flat().includes(EN_DASH) && "A dash marks a count that is too small to round.",
  );
  return [
    {
      kind: "table",
      caption,
      header: [...labelHeader, "Test notes", "Readmitted", ...models.map((model) => modelTitles[model])],
      labelColumnCount: labelHeader.length,
      rows,
      grouped: hasSiteColumn,
      note,
    },
  ];
}
