import { getModelTitle } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { MIN_CELL_SIZE, MIN_ROUNDED_COUNT, ROUNDING_BASE } from "../../evaluate/disclosure.ts";
import type { InformationDifference } from "../../evaluate/information-difference.ts";
import type { DetailedEvaluation } from "../disclosure/evaluation.ts";
import { type BoxPlotRow, type ReportBlock, type ReportSection, type TableBlock } from "../document.ts";
import { describeTestSplit, formatDecimal, formatPValue, formatRoundedCount, joinSentences } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";

/** A control compares the seeds of one aspect with each other. */
function isControl({ a, b }: InformationDifference): boolean {
  return a === b;
}

function sortControlsFirst(differences: InformationDifference[]): InformationDifference[] {
  return differences.toSorted((first, second) => Number(isControl(second)) - Number(isControl(first)));
}

function formatAspectPair(difference: InformationDifference): string {
  const firstTitle = getInputTitle(difference.a);
  if (isControl(difference)) return `${firstTitle}, between seeds`;
  return `${firstTitle} and ${getInputTitle(difference.b).toLowerCase()}`;
}

function formatPermutationPValue(difference: InformationDifference): string {
  if (difference.p !== undefined) return formatPValue(difference.p);
  return isControl(difference) || difference.d === null ? "" : "needs 4 seeds";
}

export function buildInformationDifferenceTable(differences: InformationDifference[], caption: string): TableBlock {
  return {
    kind: "table",
    caption,
    header: ["Runs compared", "d", "d as in the paper", "Permutation p-value"],
    labelColumnCount: 1,
    rows: sortControlsFirst(differences).map((difference) => [
      formatAspectPair(difference),
      ...[difference.d, difference.d_paper].map((distance) =>
        distance === null ? (difference.not_estimable ?? "not estimable") : formatDecimal(distance),
      ),
      formatPermutationPValue(difference),
    ]),
    note:
      "d is the mean Kendall distance, (1 − tau-b) / 2, between two runs' rankings: 0 is identical, and 0.5 is unrelated. The paper's mean also includes each run's " +
      "distance of 0 from itself. A small p-value shows that two aspects rank patients differently; only a gain in AUROC shows that one adds information.",
  };
}

function toBoxPlotRows(difference: InformationDifference): BoxPlotRow[] {
  if (difference.d === null || !difference.spread) return [];
  return [
    {
      label: formatAspectPair(difference),
      colorKey: isControl(difference) ? difference.a : "all",
      quantiles: difference.spread,
      text: `mean ${formatDecimal(difference.d)}`,
    },
  ];
}

/** The paper's Figure 4, for each encoder that was trained with several seeds. */
function buildInformationDifferenceBlocks(evaluation: DetailedEvaluation): ReportBlock[] {
  const differencesByModel = Map.groupBy(evaluation.informationDifferences, ({ model }) => model);
  return [...differencesByModel].flatMap(([model, differences]): ReportBlock[] => {
    const scope = `for ${getModelTitle(model)}. ${describeTestSplit(evaluation)}`;
    const table = buildInformationDifferenceTable(differences, `Information difference, ${scope}`);
    const rows = sortControlsFirst(differences).flatMap(toBoxPlotRows);
    if (rows.length === 0) return [table];
    return [
      table,
      {
        kind: "figure",
        caption: `Kendall distances between pairs of runs, ${scope}`,
        chart: { kind: "boxes", axisLabel: "Kendall distance d", rows },
        note: "Boxes show the median and interquartile range over pairs of runs, and whiskers the full range.",
      },
    ];
  });
}

/** The paper's Figure 3. */
function buildOverlapBlocks(evaluation: DetailedEvaluation, hasDisclosureControl: boolean): ReportBlock[] {
  const { aspectOverlap } = evaluation.detail;
  if (!aspectOverlap) return [];
  const { model, aspects, regions } = aspectOverlap;
  return [
    {
      kind: "figure",
      caption: `True positives by aspect, for ${getModelTitle(model)}. ${describeTestSplit(evaluation)}`,
      chart: {
        kind: "venn",
        circles: aspects.map((aspect) => ({ label: getInputTitle(aspect), colorKey: aspect })),
        regions: regions.map(({ aspectIndexes, count }) => ({
          circleIndexes: aspectIndexes,
          text: formatRoundedCount(count, false),
        })),
      },
      note: joinSentences(
        "Readmissions that the first seed predicts positive at a threshold of 0.5.",
        hasDisclosureControl &&
          `Counts are rounded to the nearest ${ROUNDING_BASE}. "Few" means fewer than ${MIN_ROUNDED_COUNT} notes, possibly none, or fewer than ${MIN_CELL_SIZE} patients.`,
      ),
    },
  ];
}

export function buildAspectsSection(evaluation: DetailedEvaluation, hasDisclosureControl: boolean): ReportSection {
  return {
    id: "aspects",
    title: "Differences between aspects",
    tab: "Performance",
    site: formatSiteTitle(evaluation.site),
    blocks: [...buildOverlapBlocks(evaluation, hasDisclosureControl), ...buildInformationDifferenceBlocks(evaluation)],
  };
}
