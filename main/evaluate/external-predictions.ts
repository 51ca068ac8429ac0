import { compareStrings } from "../lib/compare-strings.ts";
import { UserError } from "../lib/errors.ts";
import { hashJson } from "../lib/hash.ts";
import { createEvaluationSample, type ModelScores } from "./evaluation-sample.ts";
import { computeInformationDifferences, type InformationDifference } from "./information-difference.ts";
import { compareModelOrder, computeModelMetrics, type ModelMetrics } from "./model-metrics.ts";
import { type ExternalPrediction, readPredictions } from "./predictions-file.ts";

/** The keys are those of `triptych evaluate --format json`. `site` is set only if the file has that column. */
interface ExternalEvaluation {
  results: (ModelMetrics & { site?: string })[];
  information_difference: (InformationDifference & { site?: string })[];
}

interface ExternalModelScores extends ModelScores {
  /** The first seed's rows. Every seed has the same notes, in the same order. */
  notes: ExternalPrediction[];
}

function hashNoteIds(predictions: ExternalPrediction[]): string {
  return hashJson(predictions.map(({ note_id }) => note_id));
}

/** `predictions` are the rows of one model and input, sorted by note id. */
function buildModelScores(path: string, predictions: ExternalPrediction[]): ExternalModelScores {
  const { model, input } = predictions[0]!;
  const seedRows = [...Map.groupBy(predictions, ({ seed }) => seed)]
    .sort(([a], [b]) => a.localeCompare(b, "en"))
    .map(([, rows]) => rows);
  if (new Set(seedRows.map(hashNoteIds)).size > 1) {
    throw new UserError(
      "invalid_input",
      `${path}: the seeds of model ${model} on input ${input} do not all score the same notes. Add the missing rows.`,
    );
  }
  const runs = seedRows.map((rows) => {
    const probabilities = Float64Array.from(rows, ({ probability }) => probability);
    return { probabilities, risks: probabilities };
  });
  return { model, input, runs, notes: seedRows[0]! };
}

/** Evaluates the predictions in the file at `path` as given, without recalibration, and each site separately. */
export async function evaluatePredictionsFile(path: string): Promise<ExternalEvaluation> {
  const predictions = await readPredictions(path);
  predictions.sort((a, b) => compareStrings(a.site ?? "", b.site ?? "") || compareStrings(a.note_id, b.note_id));
  const evaluation: ExternalEvaluation = { results: [], information_difference: [] };
  for (const [site, sitePredictions] of Map.groupBy(predictions, (prediction) => prediction.site)) {
    const rowsByModel = Map.groupBy(sitePredictions, ({ model, input }) => JSON.stringify([model, input]));
    const models = Array.from(rowsByModel.values(), (rows) => buildModelScores(path, rows)).sort(compareModelOrder);
    // Only models that score the same notes can be compared.
    for (const comparableModels of Map.groupBy(models, ({ notes }) => hashNoteIds(notes)).values()) {
      const sample = createEvaluationSample(comparableModels[0]!.notes);
      for (const metrics of computeModelMetrics(sample, comparableModels))
        evaluation.results.push({ site, ...metrics });
      for (const difference of computeInformationDifferences(comparableModels))
        evaluation.information_difference.push({ site, ...difference });
    }
  }
  return evaluation;
}
