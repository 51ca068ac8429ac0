// A protocol is a study's design without its data, so that another site can run the identical study.
import { z } from "zod";
import { BUILT_IN_MODELS, isEnsembleFamily } from "../classify/families.ts";
import { EncoderOptions, TrainOptions } from "../classify/options.ts";
import { getRunStatus } from "../classify/run-status.ts";
import type { ModelSpec } from "../classify/spec.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import { CohortRules } from "../cohort/rules.ts";
import { UserError } from "../lib/errors.ts";
import { hashJson } from "../lib/hash.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { verifyModelChecksum } from "../models/checksum.ts";
import { listLibraryModels } from "../models/library.ts";
import type { Database } from "../storage/study.ts";
import { EXTRACTIVE } from "../summarize/options.ts";
import { Prompts } from "../summarize/prompts.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import type { PipelineConfigInput, ProtocolSource } from "./pipeline-config.ts";
import { protocolSerializer, StoredProtocol } from "./pipeline-serializers.ts";

/** Replaces the checksum of a summarizer that ran on a server, whose model file is unknown. */
const SERVER_CHECKSUM = "server";
const PROTOCOL_HASH_LENGTH = 12;

const ModelReference = z.object({ name: z.string(), checksum: z.string() });
type ModelReference = z.infer<typeof ModelReference>;

const ProtocolEncoderSettings = TrainOptions.omit({ classifiers: true, device: true, votesOnly: true, alone: true });

const Protocol = z.object({
  cohort: CohortRules,
  summaries: z.object({ model: ModelReference, maxTokens: z.int(), prompts: Prompts }).nullable(),
  builtIn: z.object({
    models: z.array(z.enum(BUILT_IN_MODELS)),
    inputs: z.array(z.string()),
    /** Overrides `inputs` for the models that read only some of them. */
    inputsByModel: z.record(z.string(), z.array(z.string())).optional(),
  }),
  encoders: z.array(z.object({ model: ModelReference, settings: ProtocolEncoderSettings })),
  zeroShot: ModelReference.extend({ inputs: z.array(z.string()).optional() }).nullable(),
});
export type Protocol = z.infer<typeof Protocol>;

type TrainStepInput = z.input<typeof TrainOptions> & { classifiers: string[] };

function toSortedUnique(names: string[]): string[] {
  return [...new Set(names)].sort();
}

function listInputs(specs: ModelSpec[]): string[] {
  return toSortedUnique(specs.map(({ input }) => input));
}

function listTextInputs(specs: ModelSpec[]): string[] {
  return toSortedUnique(specs.flatMap(({ trainingData }) => trainingData.textInputs));
}

/** Groups by the JSON value of `getKey`, in order of first appearance. No group is empty. */
function groupByValue<Item>(items: Item[], getKey: (item: Item) => unknown): [Item, ...Item[]][] {
  return [...Map.groupBy(items, (item) => JSON.stringify(getKey(item))).values()] as [Item, ...Item[]][];
}

function describeBuiltInModels(specs: ModelSpec[]): Protocol["builtIn"] {
  const models = BUILT_IN_MODELS.filter((name) => specs.some(({ family }) => family === name));
  const textModelSpecs = specs.filter(
    ({ family, trainingData, baseModelKeys }) =>
      models.includes(family) && trainingData.textInputs.length > 0 && baseModelKeys.length === 0,
  );
  const inputs = listTextInputs(textModelSpecs);
  const inputsByModel: Record<string, string[]> = {};
  for (const familySpecs of groupByValue(textModelSpecs, ({ family }) => family)) {
    const [{ family, input }] = familySpecs;
    const familyInputs = listTextInputs(familySpecs);
    // A model whose input is "all" reads every aspect through "merged".
    const readsEveryAspect = input === "all" && familyInputs.includes("merged");
    const readsInput = (name: string) => familyInputs.includes(name) || (readsEveryAspect && name !== "full");
    if (!inputs.every(readsInput)) inputsByModel[family] = familyInputs;
  }
  return { models, inputs, inputsByModel: Object.keys(inputsByModel).length > 0 ? inputsByModel : undefined };
}

/** Returns one entry for each combination of pretrained model, options and seed count, with the inputs that share it. */
function describeEncoders(specs: ModelSpec[]): Protocol["encoders"] {
  const getTrainingKey = ({ pretrained, options }: ModelSpec) => [pretrained, EncoderOptions.parse(options)];
  const seedGroups = groupByValue(specs, (spec) => [getTrainingKey(spec), spec.input]).map((seedSpecs) => ({
    spec: seedSpecs[0],
    seedCount: Math.max(...seedSpecs.map(({ seed }) => seed)) + 1,
  }));
  return groupByValue(seedGroups, ({ spec, seedCount }) => [getTrainingKey(spec), seedCount]).map((group) => {
    const [{ spec, seedCount }] = group;
    const inputs = listInputs(group.map((seedGroup) => seedGroup.spec));
    return {
      model: ModelReference.parse(spec.pretrained),
      settings: ProtocolEncoderSettings.parse({ ...spec.options, inputs, seeds: seedCount }),
    };
  });
}

function describeZeroShot(specs: ModelSpec[]): Protocol["zeroShot"] {
  const [firstSpec] = specs;
  return firstSpec ? { ...ModelReference.parse(firstSpec.pretrained), inputs: listInputs(specs) } : null;
}

function describeSummaries(db: Database): Protocol["summaries"] {
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return null;
  const { name, checksum, server, maxTokens, prompts } = summarySet;
  return { model: { name, checksum: server ? SERVER_CHECKSUM : checksum }, maxTokens, prompts };
}

/** Returns the content of protocol.json. Its models come from the specs of the runs that the study reports. */
export function exportProtocol(db: Database): StoredProtocol {
  const rules = cohortOverviewSetting.read(db)?.rules;
  if (!rules)
    throw new UserError("failed_precondition", "The study has no protocol yet. Build the cohort and train first.");
  const { runs, stale } = getRunStatus(db);
  // While every run is stale, they still say which models the study uses.
  const specs = (runs.length > 0 ? runs : stale).map(({ spec }) => spec);
  return protocolSerializer.serialize({
    // The data end date and the overrides of passage groups are specific to one site's extract.
    cohort: { ...rules, dataEnd: rules.dataEnd === "none" ? "none" : "auto", keepPassages: [], cutPassages: [] },
    summaries: describeSummaries(db),
    builtIn: describeBuiltInModels(specs),
    encoders: describeEncoders(specs.filter(({ family }) => family === "encoder")),
    zeroShot: describeZeroShot(specs.filter(({ family }) => family === "zero-shot")),
  });
}

/** Returns a short hash that is equal at all sites that followed the same protocol. */
export function computeProtocolHash(db: Database): string {
  return hashJson(exportProtocol(db)).slice(0, PROTOCOL_HASH_LENGTH);
}

/** Returns a function that finds a model among `candidatePaths` by its checksum. Each file is hashed at most once. */
function createModelResolver(candidatePaths: string[]): (model: ModelReference) => Promise<string> {
  const checksumsByPath = new Map<string, Promise<string>>();
  return async ({ name, checksum }) => {
    if (checksum.startsWith(EXTRACTIVE)) return EXTRACTIVE;
    if (checksum === SERVER_CHECKSUM) {
      throw new UserError(
        "failed_precondition",
        `The protocol's summaries came from ${name} on a server, so there is no checksum to identify the model by. ` +
          "Run the steps individually.",
      );
    }
    for (const path of candidatePaths)
      if ((await checksumsByPath.getOrInsertComputed(path, () => verifyModelChecksum(path))) === checksum) return path;
    throw new UserError(
      "not_found",
      `The protocol needs ${name}, with the checksum ${checksum}. Add that exact model to the library.`,
    );
  };
}

/** Returns one step for each distinct list of inputs. Ensembles are omitted. */
function buildBuiltInSteps({ models, inputs, inputsByModel }: Protocol["builtIn"]): TrainStepInput[] {
  const getInputs = (model: string) => inputsByModel?.[model] ?? inputs;
  const baseModels = models.filter((model) => !isEnsembleFamily(model));
  return groupByValue(baseModels, getInputs).map((classifiers) => {
    const stepInputs = getInputs(classifiers[0]);
    return { classifiers, inputs: stepInputs.length > 0 ? stepInputs : undefined };
  });
}

/** Reads a protocol file and returns the steps that reproduce it. Throws if one of its models is not on this machine. */
export async function loadProtocolConfig({ path, modelPaths }: ProtocolSource): Promise<PipelineConfigInput> {
  // The user may have edited the file, so both schemas report errors by field.
  const fileSchema = StoredProtocol.transform((stored): unknown => protocolSerializer.deserialize(stored));
  const { cohort, summaries, builtIn, encoders, zeroShot } = await readJsonFile(path, fileSchema.pipe(Protocol));
  const libraryPaths = (await listLibraryModels()).map((model) => model.path);
  const resolveModel = createModelResolver([...modelPaths, ...libraryPaths]);

  const trainSteps = buildBuiltInSteps(builtIn);
  for (const { model, settings } of encoders)
    trainSteps.push({ ...settings, classifiers: [await resolveModel(model)] });
  // Ensembles join the last step, so that each is fitted once, on all of the other models.
  trainSteps.at(-1)?.classifiers.push(...builtIn.models.filter(isEnsembleFamily));

  const config: PipelineConfigInput = { cohort, train: trainSteps };
  if (summaries) {
    const { model, maxTokens, prompts } = summaries;
    config.summarize = { summarizer: await resolveModel(model), maxTokens, prompts };
  }
  if (zeroShot) config.zeroShot = { llm: await resolveModel(zeroShot), inputs: zeroShot.inputs };
  // The first training step archives the study's runs that are not part of the protocol.
  const firstTrainingStep = trainSteps[0] ?? config.zeroShot;
  if (firstTrainingStep) firstTrainingStep.alone = true;
  return config;
}
