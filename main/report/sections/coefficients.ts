import { formatCandidateTitle, getModelTitle } from "../../classify/families.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { formatCount } from "../../lib/format.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { DisclosedCoefficients } from "../disclosure/models.ts";
import { createParagraph, createWarningBlock, type ReportBlock, type ReportSection } from "../document.ts";
import { formatDecimal, formatDisclosedCount } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";

function buildEnsembleWeightsTable({ ensembles }: DisclosedCoefficients): ReportBlock[] {
  if (ensembles.length === 0) return [];
  const rows = ensembles.map(({ site, baseModels }) => {
    const weightTexts = baseModels
      .filter(({ weight }) => weight > 0)
      .sort((a, b) => b.weight - a.weight)
      .map((baseModel) => `${formatCandidateTitle(baseModel)} ${formatDecimal(baseModel.weight, 2)}`);
    const unusedCount = baseModels.length - weightTexts.length;
    if (unusedCount > 0) weightTexts.push(`${formatCount(unusedCount, "other model")} 0`);
    return [formatSiteTitle(site), weightTexts.join("; ")];
  });
  return [
    {
      kind: "table",
      caption: "Ensemble weights",
      header: ["Site", "Base models and their weights"],
      labelColumnCount: 2,
      rows,
      note: "Each base model's calibrated log odds are multiplied by its weight. A model that adds nothing to the others has a weight of 0.",
    },
  ];
}

function buildOddsRatioTable({ oddsRatios }: DisclosedCoefficients): ReportBlock[] {
  const rows = (oddsRatios[0]?.terms ?? []).map(({ field, contrast }, termIndex) => [
    field,
    contrast,
    ...oddsRatios.map(({ terms }) => formatDecimal(terms[termIndex]!.oddsRatio, 2)),
  ]);
  if (rows.length === 0) return [];
  return [
    {
      kind: "table",
      caption: "Odds ratios of the coded fields, on all sites' train and dev splits",
      header: ["Field", "Contrast", ...oddsRatios.map(({ model }) => getModelTitle(model))],
      labelColumnCount: 2,
      rows,
      grouped: true,
      note:
        "Each odds ratio is adjusted for the other predictors; above 1 means a higher risk. The estimates are penalized toward 1, and correlated fields share their effect, " +
        `so they describe the model and are not causal effects. For a count, the contrast is a doubling of the count plus one. A field or value with fewer than ${MIN_CELL_SIZE} patients has no term.`,
    },
  ];
}

function buildTopWordsTables({ topWords }: DisclosedCoefficients): ReportBlock[] {
  return topWords.map(({ site, words, penalty, ...candidate }): ReportBlock => {
    const title = `${formatCandidateTitle(candidate)}, ${site === ALL_SITES ? "all sites" : site}`;
    if (words.length === 0) return createParagraph(`${title}: no word has a nonzero coefficient.`);
    return {
      kind: "table",
      caption: `Top word coefficients. ${title}${penalty ? `, with a ${penalty} penalty` : ""}`,
      header: ["Word", "Effect on risk", "Weight", "Notes with the word"],
      labelColumnCount: 2,
      rows: words.map(({ word, weight, noteCount }) => [
        word,
        weight > 0 ? "Increases" : "Decreases",
        formatDecimal(weight),
        formatDisclosedCount(noteCount),
      ]),
      note: "These words are patient data, and are never in the exported report. A weight is the word's contribution to the score of a typical note. Words that occur together can substitute for each other.",
    };
  });
}

export function buildCoefficientsSection({ coefficients }: DisclosedStudy): ReportSection {
  return {
    id: "coefficients",
    title: "Model coefficients",
    blocks: [
      ...buildEnsembleWeightsTable(coefficients),
      ...buildOddsRatioTable(coefficients),
      ...coefficients.excludedColumns.map(({ column, reason }) =>
        createWarningBlock(`The column ${column} is excluded from all models: ${reason}.`),
      ),
      ...buildTopWordsTables(coefficients),
    ],
  };
}
