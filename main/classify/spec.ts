import { StoredCohortRules } from "../cohort/cohort-serializers.ts";
import type { CohortRules } from "../cohort/rules.ts";
import { hashJson } from "../lib/hash.ts";
import type { NamedInputs } from "../storage/derived-setting.ts";
import type { SummaryConfig } from "../summarize/summary-config.ts";
import { serializeModelSpec } from "./classify-serializers.ts";
import type { DatasetDigests } from "./dataset.ts";

/** Everything that determines a model. Its cache key, its staleness, its Methods text and the protocol all derive from this. */
export interface ModelSpec {
  family: string;
  /** The version of the family's code. */
  version: number;
  /** The model's name in results: the family's, or an encoder's. */
  name: string;
  input: string;
  /** The site whose notes the model scores, or null for all sites. */
  site: string | null;
  seed: number;
  /** Every hyperparameter that affects the result, with defaults filled in. */
  options: Record<string, number | string | boolean>;
  pretrained: { name: string; checksum: string } | null;
  /** For an ensemble: the keys of all its candidate models. */
  baseModelKeys: string[];
  trainingData: {
    /** Each is "full", an aspect, or "merged" for all aspects, whichever the study has. */
    textInputs: string[];
    usesCodedFields: boolean;
    usesAllSites: boolean;
  };
  /** Restricted to the aspects that the model reads. */
  summaryConfig: SummaryConfig | null;
  cohortRules: CohortRules;
  /** Of the train and dev data that the model reads. */
  dataDigests: { notes: string; fields: string | null };
}

/** The current state of what specs take from the study. */
export interface StudyInputs {
  cohortRules: CohortRules;
  summaryConfig: SummaryConfig | undefined;
  digestsBySite: Map<string, DatasetDigests>;
}

/** Returns the fields that the study determines, for a model with this `trainingData` at this `site`. */
export function deriveStudySpecFields(
  { cohortRules, summaryConfig, digestsBySite }: StudyInputs,
  { trainingData, site }: Pick<ModelSpec, "trainingData" | "site">,
): Pick<ModelSpec, "summaryConfig" | "cohortRules" | "dataDigests"> {
  const { textInputs, usesCodedFields, usesAllSites } = trainingData;
  const digests = [...digestsBySite].flatMap(([name, { trainDev }]) =>
    usesAllSites || name === site ? [trainDev] : [],
  );
  const aspects =
    summaryConfig?.aspects.filter(({ name }) => textInputs.includes(name) || textInputs.includes("merged")) ?? [];
  return {
    summaryConfig: summaryConfig && aspects.length > 0 ? { ...summaryConfig, aspects } : null,
    cohortRules,
    dataDigests: {
      notes: hashJson(digests.map(({ notes }) => notes)),
      fields: usesCodedFields ? hashJson(digests.map(({ fields }) => fields)) : null,
    },
  };
}

/** The rules that define the outcome. The omitted ones affect a model only through its notes, which the data digests cover. */
const StoredOutcomeRules = StoredCohortRules.omit({
  ages: true,
  diagnoses: true,
  principal: true,
  dataEnd: true,
  noteCutoff: true,
  split: true,
  pooled: true,
  outcomeText: true,
  keepPassages: true,
  cutPassages: true,
  boilerplate: true,
});

/** Returns the values whose change makes a model stale. The result is hashed into keys, so its names and their order must not change. */
export function getSpecInputs(spec: ModelSpec) {
  const stored = serializeModelSpec(spec);
  return {
    outcome: StoredOutcomeRules.parse(stored.cohort),
    summaries: stored.summaries?.aspects.map((aspect) => aspect.recipe),
    notes: stored.data.notes,
    fields: stored.data.fields,
    method: stored.version,
    parts: stored.parts,
  } satisfies NamedInputs;
}

/** Equal for the seeds of one model, whose results may be averaged. */
export function computeMethodKey(spec: ModelSpec): string {
  const { family, name, input, site, options, pretrained, trainingData } = spec;
  const sortedOptions = Object.keys(options)
    .sort()
    .map((key) => [key, options[key]]);
  return hashJson(
    family,
    name,
    input,
    site,
    sortedOptions,
    pretrained?.checksum,
    trainingData.textInputs,
    getSpecInputs(spec),
  );
}

/** Equal for two specs that would give the same model. */
export function computeModelKey(spec: ModelSpec): string {
  return hashJson(computeMethodKey(spec), spec.seed);
}
