// The results under other outcomes, and with the notes that were filed too late.
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { formatCount } from "../../lib/format.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { ReportSection, TableBlock } from "../document.ts";
import { EN_DASH, formatEstimate, formatOutcomeCounts, joinSentences, ROUNDED_COUNTS_NOTE } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";
import { buildRefitTable } from "./refit-tables.ts";

/** Returns no table if the labels were imported. */
function buildOutcomeTable({ outcomeResults, design, hasDisclosureControl }: DisclosedStudy): TableBlock[] {
  if (outcomeResults.length === 0) return [];
  const studyTitle = getOutcomeDefinition(design.rules).title;
  const rows = outcomeResults.map(({ site, rules, counts, auroc }) => {
    const { title } = getOutcomeDefinition(rules);
    const labels = [formatSiteTitle(site), title === studyTitle ? `${title} (the study's)` : title];
    return [...labels, ...formatOutcomeCounts(counts), auroc ? formatEstimate(auroc, 2) : EN_DASH];
  });
  return [
    {
      kind: "table",
      caption: "The selected model under other windows and outcomes, on the test split, with 95% CIs",
      header: ["Site", "Outcome", "Notes", "With the outcome", "AUROC"],
      labelColumnCount: 2,
      rows,
      grouped: true,
      note: joinSentences(
        "The model is not trained again. A note whose label is unknown under an outcome, as near the end of the data, is omitted from that row.",
        hasDisclosureControl && ROUNDED_COUNTS_NOTE,
        rows.flat().includes(EN_DASH) &&
          `A dash marks an outcome that too few patients have, or that differs from another row's for 1 to ${MIN_CELL_SIZE - 1} patients.`,
      ),
    },
  ];
}

function buildLateNotesTable(study: DisclosedStudy): TableBlock[] {
  return buildRefitTable(study, {
    caption: "Results with the stays whose note was filed too late, on the test split, with 95% CIs",
    designHeader: "Notes",
    designTitles: [
      ["timely_notes", "Without the late notes, as in the study"],
      ["late_notes", "With the late notes"],
      ["late_notes_before_return", "With those filed before any readmission"],
    ],
    note:
      `A late note was filed more than ${formatCount(study.design.rules.noteCutoff, "day")} after discharge. Such notes are not summarized, so in every row ` +
      "History and Joint are tuned and fitted again on the full note. A note filed after the readmission began may describe it.",
  });
}

export function buildSensitivitySection(study: DisclosedStudy): ReportSection {
  return {
    id: "sensitivity",
    title: "Sensitivity analyses",
    tab: "Validation",
    blocks: [...buildOutcomeTable(study), ...buildLateNotesTable(study)],
  };
}
