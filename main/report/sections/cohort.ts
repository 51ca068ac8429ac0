import { sum } from "simple-statistics";
import { getRuleTitle } from "../../cohort/rules.ts";
import { MIN_CELL_SIZE, ROUNDING_BASE } from "../../evaluate/disclosure.ts";
import { formatCount, formatList, formatPercent } from "../../lib/format.ts";
import type { CharacteristicsColumn, CohortCharacteristics, ParticipantFlow } from "../disclosure/cohort.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { DisclosedSiteCounts } from "../disclosure/sites.ts";
import {
  createParagraph,
  type ReportBlock,
  type ReportSection,
  splitTableByColumns,
  type TableBlock,
} from "../document.ts";
import {
  EN_DASH,
  formatCountWithPercent,
  formatDecimal,
  formatDisclosedCount,
  joinSentences,
  SUPPRESSED_COUNT_TEXT,
} from "../format.ts";
import { formatSiteColumnTitle, formatSiteTitle } from "../titles.ts";
import { buildWarningBlocks } from "../warnings.ts";

/** The number of count columns that fit on a page. */
const MAX_COUNT_COLUMNS = 6;

export function buildCohortTable(sites: DisclosedSiteCounts[]): TableBlock {
  const rows = sites.map(({ site, trainCount, devCount, testCount, noteCount, patientCount, readmissionCount }) => [
    formatSiteTitle(site),
    ...[trainCount, devCount, testCount, noteCount, patientCount].map(formatDisclosedCount),
    readmissionCount === null ? SUPPRESSED_COUNT_TEXT : formatCountWithPercent(readmissionCount, noteCount, 1),
  ]);
  const suppressionNote = `A count is suppressed if it, or its difference from another count, is based on fewer than ${MIN_CELL_SIZE} patients.`;
  return {
    kind: "table",
    caption: "Eligible notes by site and split",
    header: ["Site", "Train", "Dev", "Test", "Total", "Patients", "Readmitted"],
    labelColumnCount: 1,
    rows,
    note: rows.flat().includes(SUPPRESSED_COUNT_TEXT) ? suppressionNote : undefined,
  };
}

/** Returns false if a site is missing from `columns` because its counts are suppressed. */
function includesAllNotes(columns: CharacteristicsColumn[], { overall }: CohortCharacteristics): boolean {
  return sum(columns.map(({ noteCount }) => noteCount)) === overall.noteCount;
}

function listExclusionLines({ totalCount, exclusions }: ParticipantFlow): string[] {
  if (totalCount === null) return [`Excluded: fewer than ${MIN_CELL_SIZE} patients`];
  if (exclusions.length === 0) return ["Excluded: none"];
  return [
    `Excluded: ${formatDisclosedCount(sum(exclusions.map(({ count }) => count)))}`,
    ...exclusions.map(({ reason, count }) => `${reason}: ${formatDisclosedCount(count)}`),
  ];
}

function buildFlowFigure(study: DisclosedStudy, characteristics: CohortCharacteristics): ReportBlock {
  const { participantFlow, design, siteCounts } = study;
  const { overall, bySplit, byOutcome } = characteristics;
  const sourceTitle =
    design.labelSource === "derived" ? "Inpatient stays in the extract" : "Stays or notes in the extract";
  let eligibleText = formatCount(overall.noteCount, "note");
  if (includesAllNotes(byOutcome, characteristics)) {
    const readmissionCount = sum(siteCounts.map((counts) => counts.readmissionCount ?? 0));
    eligibleText += `, ${formatCountWithPercent(readmissionCount, overall.noteCount)} readmitted`;
  }
  const splitColumns = includesAllNotes(bySplit, characteristics) ? bySplit : [];
  return {
    kind: "figure",
    caption: "Participant flow diagram",
    chart: {
      kind: "flow",
      source: [sourceTitle, formatDisclosedCount(participantFlow.totalCount)],
      excluded: listExclusionLines(participantFlow),
      eligible: ["Eligible", eligibleText],
      splits: splitColumns.map(({ title, noteCount }) => [title, formatCount(noteCount, "note")]),
    },
  };
}

function formatAge({ age }: CharacteristicsColumn): string {
  return age ? `${formatDecimal(age.mean, 1)} (${formatDecimal(age.sd, 1)})` : EN_DASH;
}

function buildCharacteristicsRows({ variables }: CohortCharacteristics, columns: CharacteristicsColumn[]): string[][] {
  const rows = [["Notes", "", ...columns.map(({ noteCount }) => formatDisclosedCount(noteCount))]];
  for (const [variableIndex, { name, categories }] of variables.entries()) {
    if (name === "Age" && categories.length > 0) rows.push([name, "Mean (SD)", ...columns.map(formatAge)]);
    for (const [categoryIndex, category] of categories.entries()) {
      const cells = columns.map(({ categoryCounts, noteCount }) =>
        formatCountWithPercent(categoryCounts[variableIndex]?.[categoryIndex] ?? null, noteCount),
      );
      rows.push([name, category, ...cells]);
    }
  }
  const medians = columns.map(({ noteLength }) => formatDisclosedCount(noteLength.median));
  const ranges = columns.map(({ noteLength }) =>
    [noteLength.q1, noteLength.q3].map(formatDisclosedCount).join(EN_DASH),
  );
  return [...rows, ["Note length", "Median, characters", ...medians], ["Note length", "IQR", ...ranges]];
}

function buildCharacteristicsTables(
  characteristics: CohortCharacteristics,
  hasDisclosureControl: boolean,
): TableBlock[] {
  const { variables, overall, bySite, bySplit, byOutcome } = characteristics;
  const missingVariables = variables.filter(({ categories }) => categories.length === 0);
  const missingNames = missingVariables.map(({ name }) => name.toLowerCase());
  const buildTable = (caption: string, columns: CharacteristicsColumn[], extraNote?: string) => {
    const rows = buildCharacteristicsRows(characteristics, columns);
    const note = joinSentences(
      "Counts are of notes, one for each stay.",
      hasDisclosureControl &&
        `They are rounded to the nearest ${ROUNDING_BASE}, and each variable's first category absorbs the rounding error.`,
      rows.flat().includes(EN_DASH) && "A dash marks a suppressed cell: a small one, or one that would reveal it.",
      'A variable with missing values has a row "Not recorded".',
      missingNames.length > 0 && `Not in the data: ${formatList(missingNames)}.`,
      extraNote,
    );
    const header = ["Variable", "Category", ...columns.map(({ title }) => formatSiteColumnTitle(title))];
    return splitTableByColumns(
      { kind: "table", caption, header, labelColumnCount: 2, rows, grouped: true, note },
      MAX_COUNT_COLUMNS,
    );
  };
  const isComplete = includesAllNotes(bySplit, characteristics) && includesAllNotes(byOutcome, characteristics);
  return [
    ...buildTable(
      "Baseline characteristics, by split and by outcome",
      [overall, ...bySplit, ...byOutcome],
      isComplete ? undefined : "Those columns omit any site whose split or readmission counts are suppressed.",
    ),
    ...(bySite.length > 0 ? buildTable("Baseline characteristics, by site", bySite) : []),
  ];
}

function describeReadmissionRates(study: DisclosedStudy): string {
  const rateTexts = study.readmissionRates.map(
    ({ rule, rate }) => `${formatPercent(rate, 0)} by the ${getRuleTitle(rule)} rule`,
  );
  const lateNoteRate = study.participantFlow.lateNoteReadmissionRate;
  return joinSentences(
    rateTexts.length > 0 &&
      `The readmission rate is ${study.hasDisclosureControl ? "about " : ""}${formatList(rateTexts)}.`,
    lateNoteRate !== null &&
      study.design.labelSource === "derived" &&
      `Of the stays excluded for a late note, ${formatPercent(lateNoteRate)} were followed by a readmission.`,
  );
}

export function buildCohortSection(study: DisclosedStudy): ReportSection {
  const { characteristics, siteCounts, warnings, hasDisclosureControl } = study;
  const ratesText = describeReadmissionRates(study);
  const remarks = [
    ...(ratesText ? [createParagraph(ratesText)] : []),
    ...buildWarningBlocks(warnings.filter(({ kind }) => kind === "cohort")),
  ];
  const blocks = characteristics
    ? [
        buildFlowFigure(study, characteristics),
        buildCohortTable(siteCounts),
        ...remarks,
        ...buildCharacteristicsTables(characteristics, hasDisclosureControl),
      ]
    : [
        createParagraph(`The cohort has fewer than ${MIN_CELL_SIZE} patients, so its counts are suppressed.`),
        ...remarks,
      ];
  return { id: "cohort", title: "Cohort", blocks };
}
