// Disclosure control for the models themselves: their training and their coefficients.
import { sum } from "simple-statistics";
import type { ModelExplanation } from "../../classify/explanation.ts";
import { getFamily } from "../../classify/families.ts";
import type { ModelRun } from "../../classify/run-repository.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { ModelInputPair } from "../../evaluate/comparisons.ts";
import type { DisclosureControl } from "../../evaluate/disclosure.ts";
import { compareModelOrder } from "../../evaluate/model-metrics.ts";
import type { StudyData } from "../study-data.ts";

/** The runs of one model that share a method. */
export interface DisclosedTraining {
  model: string;
  methodText: string;
  isPretrained: boolean;
  seeds: number[];
  devices: string[];
  elapsedSeconds: number;
  /** The largest number of truncated inputs in any run, formatted. Null if none was truncated. */
  truncatedCountText: string | null;
}

type ExplanationParts = Required<ModelExplanation>;

export interface DisclosedCoefficients {
  ensembles: { site: string; baseModels: ExplanationParts["baseModels"] }[];
  /** Every model has the same terms, in the same order. */
  oddsRatios: { model: string; terms: ExplanationParts["fields"] }[];
  excludedColumns: ExplanationParts["excludedColumns"];
  topWords: (ModelInputPair & { site: string; words: ExplanationParts["words"]; penalty: string | undefined })[];
}

function describeMethod({ spec }: ModelRun): string {
  const family = getFamily(spec);
  if (spec.version === family.version) return family.describe(spec);
  return `Fitted by an earlier Triptych release, with version ${spec.version} of this method. That release's report describes it.`;
}

/** A model that is trained on all sites has a run at each. */
function deduplicateByModel(runs: ModelRun[]): ModelRun[] {
  return [...new Map(runs.map((run) => [run.modelId, run])).values()];
}

/** `formatSummaryCount` must apply disclosure control. */
export function discloseTraining(runs: ModelRun[], formatSummaryCount: (count: number) => string): DisclosedTraining[] {
  const runsByMethod = Map.groupBy(runs.toSorted(compareModelOrder), (run) => run.model + describeMethod(run));
  return Array.from(runsByMethod.values(), (methodRuns) => {
    const firstRun = methodRuns[0]!;
    const truncatedCount = methodRuns.reduce((maxCount, run) => Math.max(maxCount, run.truncatedCount), 0);
    return {
      model: firstRun.model,
      methodText: describeMethod(firstRun),
      isPretrained: firstRun.spec.pretrained !== null,
      seeds: [...new Set(methodRuns.map(({ seed }) => seed))].sort((a, b) => a - b),
      devices: [...new Set(methodRuns.map(({ device }) => device))],
      elapsedSeconds: sum(deduplicateByModel(methodRuns).map(({ elapsedSeconds }) => elapsedSeconds)),
      truncatedCountText: truncatedCount > 0 ? formatSummaryCount(truncatedCount) : null,
    };
  });
}

/** Lists the words of the models that are trained on all sites, and of each site's selected model or its base models. */
function listTopWords({ runStatus, evaluations }: StudyData): DisclosedCoefficients["topWords"] {
  const selectedStateFiles = new Set(
    evaluations.flatMap(({ selected }) => {
      const firstRun = selected.seedRuns[0]!;
      return [firstRun, ...firstRun.baseModels].map(({ stateFile }) => stateFile);
    }),
  );
  const runs = runStatus.runs.filter(({ spec, stateFile }) => spec.site === null || selectedStateFiles.has(stateFile));
  return deduplicateByModel(runs).flatMap(({ model, input, spec, explanation }) => {
    if (!explanation?.words) return [];
    return [{ model, input, site: spec.site ?? ALL_SITES, words: explanation.words, penalty: explanation.penalty }];
  });
}

/** Ensemble weights are given only for `reportedSites`. Words are patient data, so only the screen may set `includesWords`. */
export function discloseCoefficients(
  data: StudyData,
  disclosure: DisclosureControl,
  { reportedSites, includesWords }: { reportedSites: Set<string>; includesWords: boolean },
): DisclosedCoefficients {
  const { runs } = data.runStatus;
  const canReportOddsRatios = disclosure.canReportMetrics(data.notes.filter(({ split }) => split !== "test"));
  const codedFieldModels = deduplicateByModel(canReportOddsRatios ? runs : []).flatMap(({ model, explanation }) =>
    explanation?.fields ? [{ model, terms: explanation.fields, excludedColumns: explanation.excludedColumns }] : [],
  );
  return {
    ensembles: runs.flatMap(({ site, explanation }) =>
      explanation?.baseModels && reportedSites.has(site) ? [{ site, baseModels: explanation.baseModels }] : [],
    ),
    oddsRatios: codedFieldModels.map(({ model, terms }) => ({ model, terms })),
    excludedColumns: codedFieldModels[0]?.excludedColumns ?? [],
    topWords: includesWords ? listTopWords(data) : [],
  };
}
