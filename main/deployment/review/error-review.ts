// The selected model's most confident errors on held-out train and dev notes, each with its explanation.
import { loadDatasets } from "../../classify/dataset.ts";
import { formatCandidateTitle } from "../../classify/families.ts";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import type { SiteModels } from "../../evaluate/study-evaluation.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Study } from "../../storage/study.ts";
import { isCalibratedModel } from "../registry/frozen-model.ts";
import type { RiskContribution } from "../scoring/risk-breakdown.ts";
import { explainRisk } from "../scoring/risk-explainer.ts";
import { getHeldOutLogOdds } from "./held-out-text-scores.ts";
import { errorReviewCache } from "./review-repository.ts";
import type { PredictionError } from "./review-types.ts";

const MAX_PASSAGE_COUNT = 8;
const MIN_PASSAGE_EFFECT = 0.002;

function selectPassages(sentences: RiskContribution[]): RiskContribution[] {
  return sentences
    .filter(({ effect }) => Math.abs(effect) >= MIN_PASSAGE_EFFECT)
    .sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect))
    .slice(0, MAX_PASSAGE_COUNT);
}

/** Returns the `top` readmitted notes with the lowest risks, and the `top` others with the highest. */
function selectErrors(sites: SiteModels[], top: number) {
  const predictions = sites.flatMap(({ site, selected }) => {
    const run = selected.seedRuns.find(isCalibratedModel);
    if (!run) return [];
    return Array.from(getHeldOutLogOdds(selected), ([noteId, logOdds], index) => {
      const kind = selected.heldOut.labels[index] ? ("miss" as const) : ("false_alarm" as const);
      return { kind, site, run, noteId, heldOutRisk: sigmoid(logOdds) };
    });
  });
  const { miss = [], false_alarm: falseAlarms = [] } = Object.groupBy(predictions, ({ kind }) => kind);
  return [
    ...miss.sort((a, b) => a.heldOutRisk - b.heldOutRisk).slice(0, top),
    ...falseAlarms.sort((a, b) => b.heldOutRisk - a.heldOutRisk).slice(0, top),
  ];
}

/** Stores `top` errors of each kind, unless the stored review is current and has that many. */
export async function reviewErrors(
  study: Study,
  sites: SiteModels[],
  top: number,
  progress: ProgressReporter,
): Promise<void> {
  const { db } = study;
  if ((errorReviewCache.readIfCurrent(db)?.top ?? 0) >= top) return;
  const inputHashes = errorReviewCache.hashInputs(db);
  const selectedErrors = selectErrors(sites, top);
  progress.startPhase("Explaining the errors", selectedErrors.length);
  const examples = loadDatasets(db, cohortOverviewSetting.read(db)!).flatMap((dataset) => dataset.examples);
  const exampleByNoteId = new Map(examples.map((example) => [example.note_id, example]));
  await using scorers = new ScorerCache(new EncryptedFileStore(study));
  const errors: PredictionError[] = [];
  for (const { run, ...error } of selectedErrors) {
    const example = exampleByNoteId.get(error.noteId)!;
    const scorer = await scorers.getScorer(run);
    const [probability] = await scorer.score([example]);
    const { breakdown, sentenceContributions } = await explainRisk(example, probability!, scorer, run);
    errors.push({
      ...error,
      patientId: example.patient_id,
      split: example.split === "dev" ? "dev" : "train",
      modelTitle: formatCandidateTitle(run),
      breakdown,
      passages: selectPassages(sentenceContributions),
    });
    await progress.advance(1);
  }
  errorReviewCache.write(db, { top, errors }, inputHashes);
}
