// The results over calendar time: by year, and in a period after the training data.
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { StudyPeriod, YearlyResult, YearRange } from "../disclosure/time.ts";
import { createParagraph, type ReportBlock, type ReportSection } from "../document.ts";
import { EN_DASH, formatEstimate, formatOutcomeCounts, joinSentences, ROUNDED_COUNTS_NOTE } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";
import { buildRefitTable } from "./refit-tables.ts";

/** Formats "2024-Q3" as "Q3 2024". */
function formatQuarter(quarter: string): string {
  return quarter.split("-").toReversed().join(" ");
}

export function formatStudyPeriod({ firstQuarter, lastQuarter }: StudyPeriod): string {
  return firstQuarter === lastQuarter
    ? formatQuarter(firstQuarter)
    : `${formatQuarter(firstQuarter)} to ${formatQuarter(lastQuarter)}`;
}

function formatYears({ firstYear, lastYear }: YearRange): string {
  return firstYear === lastYear ? String(firstYear) : `${firstYear}${EN_DASH}${lastYear}`;
}

function formatYearlyAuroc({ auroc, ...years }: YearlyResult): string {
  if (!auroc) return EN_DASH;
  const estimate = formatEstimate(auroc, 2);
  return formatYears(auroc) === formatYears(years) ? estimate : `${formatYears(auroc)}: ${estimate}`;
}

function buildYearlyTable({ yearlyResults, hasDisclosureControl }: DisclosedStudy): ReportBlock {
  if (yearlyResults.length === 0) return createParagraph("No site has enough dated notes for results by year.");
  const rows = yearlyResults.map((result) => [
    formatSiteTitle(result.site),
    formatYears(result),
    ...formatOutcomeCounts(result),
    formatYearlyAuroc(result),
  ]);
  return {
    kind: "table",
    caption: "Readmission rate and the selected model's AUROC by year of discharge, with 95% CIs",
    header: ["Site", "Year", "Notes, all splits", "Readmitted", "AUROC on the test split"],
    labelColumnCount: 2,
    rows,
    grouped: true,
    note: joinSentences(
      "Years with too few patients of one outcome are merged, for the AUROC more often than for the rate.",
      hasDisclosureControl && ROUNDED_COUNTS_NOTE,
      yearlyResults.some(({ auroc }) => !auroc) && "A dash marks years with too few test patients, or none.",
    ),
  };
}

function buildTemporalValidationBlocks(study: DisclosedStudy): ReportBlock[] {
  const { design, temporalStartQuarter } = study;
  if (design.splitMethod === "time")
    return [createParagraph("The study is split by time, so its main results are a temporal validation.")];
  const tables = temporalStartQuarter
    ? buildRefitTable(study, {
        caption: "Temporal validation beside the study's split, with 95% CIs",
        designHeader: "Tested on",
        designTitles: [
          ["study_split", design.splitMethod === "patient" ? "The random test split" : "The given test split"],
          ["temporal", `Discharges from ${formatQuarter(temporalStartQuarter)}`],
        ],
        note:
          "For the later discharges, History and Joint are tuned and fitted again on the discharges whose outcome was known before that quarter, " +
          "without any patient who is tested. A clearly lower AUROC there means that the models learn something that does not last.",
      })
    : [];
  if (tables.length > 0) return tables;
  return [
    createParagraph(
      "There is no temporal validation, because the earlier or the later discharges have too few patients of one outcome.",
    ),
  ];
}

export function buildTimeSection(study: DisclosedStudy): ReportSection {
  const { studyPeriod, hasDisclosureControl, design } = study;
  const section = { id: "time", title: "Calendar time", tab: "Validation" };
  if (!studyPeriod) {
    const text = "Too few notes have a discharge date for a study period, results by year or a temporal validation.";
    return { ...section, blocks: [createParagraph(text)] };
  }
  const introduction = joinSentences(
    `The study period is ${formatStudyPeriod(studyPeriod)}.`,
    hasDisclosureControl && "A few patients may lie outside it at either end, and count in the nearest year.",
    design.rules.dataEnd === "none" &&
      "If the dates are shifted, as the missing end date suggests, this section has no meaning.",
  );
  return {
    ...section,
    blocks: [createParagraph(introduction), buildYearlyTable(study), ...buildTemporalValidationBlocks(study)],
  };
}
