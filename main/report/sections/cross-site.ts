import { MAX_CROSS_TESTED_SITES } from "../../evaluate/largest-sites.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { ReportSection } from "../document.ts";
import { joinSentences } from "../format.ts";
import { buildRefitTable } from "./refit-tables.ts";

/** The section is empty unless the study has several sites. */
export function buildCrossSiteSection(study: DisclosedStudy): ReportSection {
  const blocks = buildRefitTable(study, {
    caption: "Leave-one-site-out validation, on each site's test split, with 95% CIs",
    designHeader: "Trained on",
    designTitles: [
      ["study_split", "All sites"],
      ["other_sites", "The other sites"],
    ],
    note: joinSentences(
      "History and Joint are tuned and fitted again without the site's notes, which shows what a new site could expect from them.",
      study.siteCounts.length > MAX_CROSS_TESTED_SITES &&
        `Only the ${MAX_CROSS_TESTED_SITES} largest sites are left out in turn.`,
    ),
  });
  return { id: "cross-site", title: "Cross-site validation", tab: "Validation", blocks };
}
