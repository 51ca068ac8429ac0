import { type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import type { RowFormat } from "../../api/row-formats.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { DEFAULT_ERROR_COUNT } from "../../deployment/review/options.ts";
import { splitAtPassages } from "../../deployment/review/passage-highlights.ts";
import type { ReviewedPhrase } from "../../deployment/review/phrase-decisions.ts";
import { ERROR_KIND_TITLES } from "../../deployment/review/review-types.ts";
import type { RunComparison } from "../../deployment/review/run-comparison.ts";
import { formatContribution, formatPercentagePoints } from "../../deployment/scoring/risk-breakdown.ts";
import { formatPercent } from "../../lib/format.ts";
import {
  buildComparisonTable,
  buildExclusionEffectTable,
  describePhrase,
  describeTextGain,
  DOMINANT_PHRASE_ADVICE,
  quoteTexts,
} from "../../report/deployment/review-tables.ts";
import { parsePositiveInteger } from "../flags/parsers.ts";
import { openStudy } from "../open-study.ts";
import { printLine, writeStderr } from "../output.ts";
import { runJobs, waitForJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { printRows, printTable } from "../tables.ts";

type ErrorDetails = Awaited<ReturnType<Api["review"]["getError"]>>;

const ERROR_COLUMNS = ["kind", "note_id", "patient_id", "site", "split", "label", "risk", "passages", "text"];
const PHRASE_COLUMNS = ["phrase", "section", "direction", "notes", "rate_with", "rate_without", "auroc_drop", "status"];
const COMPARISON_COLUMNS = ["site", "notes", "metric", "auroc_a", "auroc_b", "difference", "low", "high", "p"];

function createFormatFlag(): Option {
  return new Option("--format <format>", "write rows instead of text").choices(["csv", "json"]);
}

/** Puts each influential passage in double brackets, with its effect in percentage points. */
function markPassages(text: string, { passages }: ErrorDetails): string {
  return splitAtPassages(text, passages)
    .map((segment) =>
      segment.effect === undefined ? segment.text : `[[${segment.text} ${formatPercentagePoints(segment.effect)}]]`,
    )
    .join("");
}

function printError(error: ErrorDetails): void {
  const { kind, noteId, patientId, split, modelTitle, heldOutRisk, breakdown } = error;
  const outcome = kind === "miss" ? "Readmitted" : "Not readmitted";
  printTable({
    caption: `${ERROR_KIND_TITLES[kind]}: note ${noteId}, patient ${patientId}, ${split} split. ${outcome}, at a held-out risk of ${formatPercent(heldOutRisk)}.`,
    header: ["Points", `Contributions in the final model (${modelTitle})`],
    rows: [
      [(100 * breakdown.baselineRisk).toFixed(1), "Baseline risk"],
      ...breakdown.contributions.map((contribution) => [
        formatPercentagePoints(contribution.effect),
        formatContribution(contribution),
      ]),
    ],
    labelColumnCount: 2,
  });
  printLine(`\n--- Note\n${markPassages(error.text, error)}`);
  for (const { aspect, text } of error.summaries)
    printLine(`--- ${getInputTitle(aspect)}\n${markPassages(text, error)}`);
}

function toErrorRow({ kind, noteId, patientId, site, split, heldOutRisk, passages, text, summaries }: ErrorDetails) {
  return {
    kind,
    note_id: noteId,
    patient_id: patientId,
    site,
    split,
    label: Number(kind === "miss"),
    risk: heldOutRisk,
    passages: JSON.stringify(passages.map((passage) => ({ text: passage.text, effect: passage.effect }))),
    text,
    ...Object.fromEntries(summaries.map((summary) => [`summary_${summary.aspect}`, summary.text])),
  };
}

async function printErrors(api: Api, { top, format }: { top: number; format?: RowFormat }): Promise<void> {
  await runJobs(api, [{ kind: "review", top }]);
  const errors: ErrorDetails[] = [];
  for (const { noteId } of (await api.review.listErrors({ top })) ?? []) errors.push(await api.review.getError(noteId));
  if (errors.length === 0) writeStderr("No model gives calibrated risks, so there are no errors to show.");
  if (!format) return errors.forEach(printError);
  const rows = errors.map(toErrorRow);
  await printRows([{ columns: rows[0] ? Object.keys(rows[0]) : ERROR_COLUMNS, rows }], format);
}

function getPhraseStatus({ isKept, isDominant }: ReviewedPhrase): "kept" | "needs_review" | null {
  if (isKept) return "kept";
  return isDominant ? "needs_review" : null;
}

function printPhrase(phrase: ReviewedPhrase): void {
  const status = getPhraseStatus(phrase);
  const lines = [
    describePhrase(phrase),
    ...(phrase.section === null ? [] : [`Section: ${phrase.section}`]),
    ...phrase.examples.map(({ noteId, before, match, after }) => `${noteId}: ${before}[[${match}]]${after}`),
  ];
  if (status === "kept") lines.push("You have decided to keep it.");
  if (status === "needs_review") {
    lines.push(
      `NEEDS REVIEW: it carries much of the text's gain. ${DOMINANT_PHRASE_ADVICE}`,
      `To exclude: triptych passages STUDY ${phrase.texts.map((text) => `--exclude "${toCommandWords(text)}"`).join(" ")}`,
      `To keep: triptych phrases STUDY --keep "${toCommandWords(phrase.texts[0]!)}"`,
    );
  }
  printLine(["", quoteTexts(phrase.texts), ...lines.map((line) => `  ${line}`)].join("\n"));
}

/** Matching ignores punctuation, and a shell must not interpret any. */
function toCommandWords(text: string): string {
  return text.replaceAll(/[^\p{L}\p{M}\p{N}]+/gu, " ");
}

function toPhraseRow(phrase: ReviewedPhrase) {
  return {
    phrase: phrase.texts.join(" | "),
    section: phrase.section,
    direction: phrase.increasesRisk ? "raises" : "lowers",
    notes: phrase.noteCount,
    rate_with: phrase.rateWith,
    rate_without: phrase.rateWithout,
    auroc_drop: phrase.aurocDrop,
    status: getPhraseStatus(phrase),
  };
}

async function printPhrases(
  api: Api,
  { keep, unkeep, format }: { keep?: string; unkeep?: string; format?: RowFormat },
) {
  await runJobs(api, [{ kind: "review" }]);
  if (keep !== undefined) await api.review.keepPhrase({ text: keep, isKept: true });
  if (unkeep !== undefined) await api.review.keepPhrase({ text: unkeep, isKept: false });
  const review = (await api.review.getPhrases())?.review;
  if (format) return printRows([{ columns: PHRASE_COLUMNS, rows: review?.phrases.map(toPhraseRow) ?? [] }], format);
  if (!review) return writeStderr("No trained model reads text.");
  printLine(describeTextGain(review));
  const effectTable = buildExclusionEffectTable(review);
  if (effectTable) printTable(effectTable);
  if (review.phrases.length === 0) printLine("No phrase has a notable effect on its scores.");
  review.phrases.forEach(printPhrase);
}

async function printComparison(
  api: Api,
  first: string,
  second: string,
  { test, format }: { test?: true; format?: RowFormat },
) {
  const jobIds = await api.jobs.start([{ kind: "compare", first, second, test }]);
  await waitForJobs(api, jobIds);
  const { value: snapshot } = await (await api.jobs.watch()).next();
  const comparison = snapshot!.jobs.find(({ id }) => id === jobIds[0])!.result as RunComparison;
  if (!format) return printTable(buildComparisonTable(comparison));
  const rows = comparison.sites.map(({ site, noteCount, estimate }) => ({
    site,
    notes: noteCount,
    metric: estimate?.aurocTitle ?? null,
    auroc_a: estimate?.firstAuroc ?? null,
    auroc_b: estimate?.secondAuroc ?? null,
    difference: estimate?.difference ?? null,
    low: estimate?.interval[0] ?? null,
    high: estimate?.interval[1] ?? null,
    p: estimate?.p ?? null,
  }));
  await printRows([{ columns: COMPARISON_COLUMNS, rows }], format);
}

export function addReviewCommands(program: Command, api: Api): void {
  addStudyCommand(program, "errors", "show the most confident misses and false alarms, outside the test split", [
    createFormatFlag(),
  ])
    .option("--top <number>", "the number of each kind", parsePositiveInteger, DEFAULT_ERROR_COUNT)
    .action(async (studyPath: string, flags: { top: number; format?: RowFormat }) => {
      await openStudy(api, studyPath);
      await printErrors(api, flags);
    });

  addStudyCommand(program, "phrases", "show the phrases that the model relies on most, in context", [
    createFormatFlag(),
  ])
    .option("--keep <text>", "record that this phrase was known at discharge")
    .option("--unkeep <text>", "withdraw that decision")
    .action(async (studyPath: string, flags: { keep?: string; unkeep?: string; format?: RowFormat }) => {
      await openStudy(api, studyPath);
      await printPhrases(api, flags);
    });

  addStudyCommand(program, "compare", "estimate the paired difference in AUROC between two runs", [createFormatFlag()])
    .argument("<first>", "MODEL:INPUT, MODEL:INPUT@previous for the run that it replaced, or score:COLUMN")
    .argument("<second>", "the run to compare it with")
    .option("--test", "use the test split, instead of held-out train and dev scores")
    .action(async (studyPath: string, first: string, second: string, flags: { test?: true; format?: RowFormat }) => {
      await openStudy(api, studyPath);
      await printComparison(api, first, second, flags);
    });
}
