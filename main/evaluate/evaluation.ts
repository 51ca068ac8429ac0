import { sumSimple } from "simple-statistics";
import { type BootstrapDistributions, bootstrapMetrics, type IntervalEstimate } from "./bootstrap.ts";
import {
  type ModelInputPair,
  type PlannedComparison,
  runPlannedComparisons,
  selectPaperContrast,
} from "./comparisons.ts";
import {
  createEvaluationSample,
  type EvaluationSample,
  type ModelScores,
  type RunScores,
  type TestNote,
} from "./evaluation-sample.ts";
import { computeInformationDifferences, type InformationDifference } from "./information-difference.ts";
import { computeModelMetrics, type ModelMetrics } from "./model-metrics.ts";
import { testPairedDifference } from "./paired-comparison.ts";

export interface EvaluatedModel extends ModelScores {
  /** From held-out train and dev notes. */
  selectionScore: number;
  /** Whether the model read only the start of its longer texts. */
  readsOnlyStart?: boolean;
  device: string;
}

/** A site's test notes, with every candidate model's scores for them. */
export interface SiteTestScores<Model extends EvaluatedModel = EvaluatedModel> {
  site: string;
  /** In the same order as each run's scores. */
  notes: TestNote[];
  candidates: Model[];
  /** One of `candidates`. */
  selected: Model;
}

/** `chosen` is the documented key that marks the site's selected model. */
export type SiteModelMetrics = ModelMetrics & { site: string; device: string; chosen: boolean };

/** The ordinary AUROC of `a` minus that of `b`. The keys are those of results.json. */
export interface PaperContrast {
  a: ModelInputPair;
  b: ModelInputPair;
  difference: IntervalEstimate;
}

export interface SiteEvaluation extends SiteTestScores {
  sample: EvaluationSample;
  /** In the same order as `candidates`. */
  results: SiteModelMetrics[];
  informationDifferences: (InformationDifference & { site: string })[];
  comparisons: (PlannedComparison & { site: string })[];
  /** Null unless both of its models have an AUROC. */
  paperContrast: PaperContrast | null;
}

/** `distributions` are in the order of `metrics`. */
function computePaperContrast(metrics: ModelMetrics[], distributions: BootstrapDistributions[]): PaperContrast | null {
  const [a, b] = selectPaperContrast(metrics) ?? [];
  if (!a || !b || a.auroc.mean === null || b.auroc.mean === null) return null;
  const getDistribution = (model: ModelMetrics) => distributions[metrics.indexOf(model)]!.auroc;
  const interval = testPairedDifference(getDistribution(a), getDistribution(b))?.interval ?? null;
  return {
    a: { model: a.model, input: a.input },
    b: { model: b.model, input: b.input },
    difference: { mean: a.auroc.mean - b.auroc.mean, interval },
  };
}

/** Adds the test metrics, the information differences and the planned comparisons to `siteScores`. */
export function evaluateSite<Scores extends SiteTestScores>(siteScores: Scores): Scores & SiteEvaluation {
  const { site, notes, candidates, selected } = siteScores;
  const sample = createEvaluationSample(notes);
  const distributions = bootstrapMetrics(sample, candidates);
  const metrics = computeModelMetrics(sample, candidates, distributions);
  const results = candidates.map((candidate, index) => ({
    site,
    ...metrics[index]!,
    device: candidate.device,
    chosen: candidate === selected,
  }));
  return {
    ...siteScores,
    sample,
    results,
    informationDifferences: computeInformationDifferences(candidates).map((difference) => ({ site, ...difference })),
    comparisons: runPlannedComparisons(notes, candidates).map((comparison) => ({ site, ...comparison })),
    paperContrast: computePaperContrast(metrics, distributions),
  };
}

/** Stands for the selected models of merged sites, when they differ. The name is written to results.json. */
const MIXED_SELECTION: ModelInputPair = { model: "Each site's choice", input: "all" };

function isSameModel(a: ModelInputPair, b: ModelInputPair): boolean {
  return a.model === b.model && a.input === b.input;
}

function concatenateRuns(runs: RunScores[]): RunScores {
  const concatenateScores = (arrays: Float64Array[]) => Float64Array.from(arrays.flatMap((scores) => [...scores]));
  const risks = runs.map((run) => run.risks);
  return {
    probabilities: concatenateScores(runs.map((run) => run.probabilities)),
    risks: risks.every((scores) => scores !== undefined) ? concatenateScores(risks) : undefined,
  };
}

/** Concatenates the scores of one model per site, for as many seeds as every site has. */
function concatenateModels(models: EvaluatedModel[]): EvaluatedModel {
  const seedCount = Math.min(...models.map(({ runs }) => runs.length));
  return {
    ...models[0]!,
    selectionScore: sumSimple(models.map(({ selectionScore }) => selectionScore)) / models.length,
    readsOnlyStart: models.some(({ readsOnlyStart }) => readsOnlyStart),
    runs: Array.from({ length: seedCount }, (_, seed) => concatenateRuns(models.map(({ runs }) => runs[seed]!))),
  };
}

/**
 * Merges one or more `sites` into one named `mergedName`. The candidates are the models that every site has, plus
 * `MIXED_SELECTION` if the sites selected different models.
 */
export function mergeSiteScores(mergedName: string, sites: SiteTestScores[]): SiteTestScores {
  const notes = sites.flatMap((site) => site.notes);
  const candidates = sites[0]!.candidates.flatMap((reference) => {
    const matches = sites.flatMap((site) => site.candidates.filter((candidate) => isSameModel(candidate, reference)));
    return matches.length === sites.length ? [concatenateModels(matches)] : [];
  });
  const sharedSelection = candidates.find((candidate) =>
    sites.every(({ selected }) => isSameModel(selected, candidate)),
  );
  if (sharedSelection) return { site: mergedName, notes, candidates, selected: sharedSelection };

  // Different models' scores share a scale only after calibration.
  const calibratedModels = sites.map(({ selected }) => {
    const { risks, probabilities } = selected.runs[0]!;
    return { ...selected, runs: [{ risks, probabilities: risks ?? probabilities }] };
  });
  const mixedSelection = { ...concatenateModels(calibratedModels), ...MIXED_SELECTION };
  return { site: mergedName, notes, candidates: [...candidates, mixedSelection], selected: mixedSelection };
}
