// The refitted models and the learning curves. They read the notes' texts and are slow, so their results are stored.
import { type Dataset, loadDatasets } from "../classify/dataset.ts";
import { CountMatrixCache } from "../classify/linear/count-matrix-cache.ts";
import linearWorker, { type LinearThreadPool } from "../classify/linear/linear-worker.ts";
import { listActiveRunIds } from "../classify/run-repository.ts";
import { getCurrentCohort } from "../cohort/cohort-repository.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { chooseThreadCount, ThreadPool } from "../lib/thread-pool.ts";
import { defineDerivedSetting } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { getCoverageInputs } from "../summarize/coverage-repository.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { supplementaryAnalysesSerializer } from "./evaluate-serializers.ts";
import type { IncludedNote } from "./evaluation-repository.ts";
import { MAX_DETAILED_SITES, selectLargestSites } from "./largest-sites.ts";
import { analyzeLateNotes } from "./late-notes.ts";
import { computeLearningCurve, type LearningCurve } from "./learning-curve.ts";
import type { RefitContext, SiteExample } from "./refit.ts";
import type { SiteModels } from "./study-evaluation.ts";
import { type Transportability, validateTransportability } from "./transportability.ts";

export interface SupplementaryAnalyses extends Transportability {
  learningCurves: LearningCurve[];
}

export const NO_SUPPLEMENTARY_ANALYSES: SupplementaryAnalyses = {
  temporalStartQuarter: null,
  refits: [],
  learningCurves: [],
};

export const supplementaryAnalysesSetting = defineDerivedSetting(
  "further tests",
  supplementaryAnalysesSerializer,
  (db) => ({ ...getCoverageInputs(db), runs: listActiveRunIds(db), format: supplementaryAnalysesSerializer.version }),
);

/** Follows the study's Joint model. Without one, a refit reads the note and every summary. */
function getRefitSettings(sites: SiteModels[], aspectNames: string[]): Pick<RefitContext, "textInputs" | "penalty"> {
  const run = sites.flatMap(({ candidates }) => candidates).find(({ model }) => model === "joint")?.seedRuns[0];
  const inputs = run?.spec.trainingData.textInputs ?? ["full", "merged"];
  return {
    textInputs: inputs.flatMap((input) => (input === "merged" ? aspectNames : [input])),
    penalty: run?.explanation?.penalty,
  };
}

function listSiteExamples(datasets: Dataset[], notes: IncludedNote[]): SiteExample[] {
  const dayByNoteId = new Map(notes.map(({ note_id, dischargeDay }) => [note_id, dischargeDay]));
  return datasets.flatMap(({ site, examples }) =>
    examples.map((example) => ({ ...example, site, dischargeDay: dayByNoteId.get(example.note_id) ?? null })),
  );
}

async function computeLearningCurves(
  threadPool: LinearThreadPool,
  sites: SiteModels[],
  datasets: Dataset[],
  aspectNames: string[],
  progress: ProgressReporter,
): Promise<LearningCurve[]> {
  const countMatrices = new CountMatrixCache(threadPool, aspectNames);
  progress.startPhase("Computing the learning curves", sites.length);
  const curves: LearningCurve[] = [];
  for (const { site, selected } of sites) {
    const dataset = datasets.find((candidate) => candidate.site === site)!;
    const { usesCodedFields, textInputs } = selected.seedRuns[0]!.spec.trainingData;
    const input = textInputs.includes("full") || aspectNames.length === 0 ? "full" : "merged";
    const target = { usesCodedFields, heldOut: selected.heldOut };
    const curve = await computeLearningCurve(dataset, input, target, countMatrices, (fraction) =>
      progress.advance(fraction),
    );
    if (curve) curves.push(curve);
  }
  return curves;
}

/** Returns the stored analyses if they are current, and otherwise computes and stores them. Requires a current cohort. */
export async function runSupplementaryAnalyses(
  db: Database,
  notes: IncludedNote[],
  sites: SiteModels[],
  progress: ProgressReporter,
): Promise<SupplementaryAnalyses> {
  const stored = supplementaryAnalysesSetting.readIfCurrent(db);
  if (stored) return stored;
  const inputHashes = supplementaryAnalysesSetting.hashInputs(db);
  const cohort = getCurrentCohort(db)!;
  const datasets = loadDatasets(db, cohort);
  const examples = listSiteExamples(datasets, notes);
  const aspectNames = currentSummarySet.read(db)?.prompts.aspects.map(({ name }) => name) ?? [];
  const advance = (fraction: number) => progress.advance(fraction);

  await using threadPool = new ThreadPool(linearWorker, chooseThreadCount(examples.length));
  const context = { ...getRefitSettings(sites, aspectNames), threadPool, advance };
  progress.startPhase("Validating over time and across sites", 1);
  const { temporalStartQuarter, refits } = await validateTransportability(context, examples, cohort);
  progress.startPhase("Adding the late notes", 1);
  const lateNoteRefits = await analyzeLateNotes(db, context, examples, cohort);
  const detailedSites = selectLargestSites(sites, MAX_DETAILED_SITES, (site) => site.notes.length);
  const analyses = {
    temporalStartQuarter,
    refits: [...refits, ...lateNoteRefits],
    learningCurves: await computeLearningCurves(threadPool, detailedSites, datasets, aspectNames, progress),
  };
  supplementaryAnalysesSetting.write(db, analyses, inputHashes);
  return analyses;
}
