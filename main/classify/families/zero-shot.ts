import { median } from "simple-statistics";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { planCrashRecovery } from "../../lib/crash-isolation.ts";
import type { Database } from "../../storage/study.ts";
import type { YesNoScorer } from "../../summarize/llm/yes-no-scorer.ts";
import { buildPrompt, DEFAULT_PROMPTS } from "../../summarize/prompts.ts";
import { currentSummarySet, getOrCreateConfigId } from "../../summarize/summary-repository.ts";
import type { Dataset, Example } from "../dataset.ts";
import type { FitProgressCallback, FitResult, FitTask, ModelFamily } from "../family.ts";
import { createDevHeldOutScores } from "../folds.ts";
import { getRelativeInputSize, listTextInputs } from "../inputs.ts";
import type { ModelSpec } from "../spec.ts";
import {
  createAnswerWriter,
  readAnswers,
  saveImputedNoteCount,
  skippedTextsSetting,
  type ZeroShotInFlightState,
  zeroShotInFlightSetting,
} from "../zero-shot-repository.ts";

/** What the tasks of one job share. */
interface ZeroShotSession {
  db: Database;
  scorer: YesNoScorer;
  formatPrompt: (text: string) => string;
  /** What the previous worker was processing when it crashed. */
  crashedState: ZeroShotInFlightState | undefined;
}

/** Returns the answers by text id, without the skipped texts. Each is saved at once, because one input of a large site takes an hour. */
async function collectAnswers(
  { db, scorer, formatPrompt, crashedState }: ZeroShotSession,
  examples: Example[],
  { input, configId }: { input: string; configId: number },
  advance: FitProgressCallback,
): Promise<Map<number, number>> {
  const answers = readAnswers(db, configId);
  const skippedTexts = skippedTextsSetting.read(db) ?? [];
  const skippedIds = new Set(skippedTexts.filter((text) => text.configId === configId).map(({ bodyId }) => bodyId));
  const pendingExamples = examples.filter(({ body_id }) => !answers.has(body_id) && !skippedIds.has(body_id));
  // Notes with the same text share one answer.
  const pendingById = new Map(pendingExamples.map((example) => [example.body_id, example]));
  const { crashingItems, groups } = planCrashRecovery(
    [...pendingById.values()],
    ({ body_id }) => body_id,
    crashedState?.configId === configId ? crashedState : undefined,
  );
  skippedTextsSetting.write(db, [
    ...skippedTexts,
    ...crashingItems.map(({ body_id }) => ({ bodyId: body_id, configId, input })),
  ]);
  await advance(1 - (pendingById.size - crashingItems.length) / examples.length);

  const saveAnswer = createAnswerWriter(db, configId);
  const getText = (example: Example) => example.getText(input);
  for (const { items, isIsolated } of groups) {
    const inFlightIds = new Set<number>();
    const saveInFlightState = () =>
      zeroShotInFlightSetting.write(db, { configId, bodyIds: [...inFlightIds], isIsolated });
    const markInFlight = ({ body_id }: Example) => {
      inFlightIds.add(body_id);
      saveInFlightState();
    };
    for await (const [{ body_id: bodyId }, probability] of scorer.scoreAll(
      items,
      getText,
      formatPrompt,
      markInFlight,
    )) {
      inFlightIds.delete(bodyId);
      answers.set(bodyId, probability);
      db.transaction(() => {
        saveAnswer(bodyId, probability);
        saveInFlightState();
      })();
      await advance(1 / examples.length);
    }
  }
  return answers;
}

function createResult(db: Database, spec: ModelSpec, examples: Example[], answers: Map<number, number>): FitResult {
  const answeredProbabilities = examples.flatMap(({ body_id }) => answers.get(body_id) ?? []);
  if (answeredProbabilities.length === 0) return { scores: { failure: "The language model crashed on every note." } };
  saveImputedNoteCount(db, spec, examples.length - answeredProbabilities.length);
  // Paired comparisons need a score for every note of the site, and the median carries no information on the label.
  const medianProbability = median(answeredProbabilities);
  const probabilities = new Map(
    examples.map((example) => [example, answers.get(example.body_id) ?? medianProbability]),
  );
  return { scores: [createDevHeldOutScores(probabilities)] };
}

/** Prompts the language model on the dev and test notes, with no training. */
export const zeroShotFamily: ModelFamily = {
  title: "Zero-shot",
  version: 1,

  describe: ({ pretrained, options }) =>
    `${pretrained!.name} (SHA-256 ${pretrained!.checksum}) was asked, with no training: "${options.question}" Its score is the next token's ` +
    "probability of yes against no. A text that exceeds its context length gets the mean over its chunks. " +
    "A text on which the model crashes gets the median of its site's other scores.",

  matchesOutcome: ({ options, cohortRules }) => options.question === getOutcomeDefinition(cohortRules).question,

  async plan({ study: { db }, datasets, aspects, options, classifier, crashCount, createSpec, resources }) {
    const inputs = listTextInputs(aspects, options.inputs);
    if (inputs.length === 0) return "votesUnsupported";
    const [{ loadLanguageModel }, { YesNoScorer }] = await Promise.all([
      import("../../summarize/llm/language-model.ts"),
      import("../../summarize/llm/yes-no-scorer.ts"),
    ]);
    if (crashCount === 0) {
      zeroShotInFlightSetting.remove(db);
      skippedTextsSetting.remove(db);
    }
    const model = resources.use(await loadLanguageModel(classifier));

    const summarySet = currentSummarySet.read(db);
    const prompts = summarySet?.prompts ?? DEFAULT_PROMPTS;
    const { question } = getOutcomeDefinition(cohortOverviewSetting.read(db)!.rules);
    const session: ZeroShotSession = {
      db,
      scorer: new YesNoScorer(model),
      formatPrompt: (text) => buildPrompt(prompts, text, question),
      crashedState: zeroShotInFlightSetting.read(db),
    };
    const createTask = ({ site, examples }: Dataset, input: string): FitTask => {
      const spec = createSpec({
        input,
        site,
        options: { question, leadIn: prompts.leadIn, closing: prompts.closing },
        pretrained: { name: model.name, checksum: model.checksum },
        trainingData: { textInputs: [input] },
      });
      return {
        specs: [spec],
        device: model.device,
        cost: examples.length * getRelativeInputSize(input),
        async run(advance) {
          const summaryConfigIds = input === "full" ? null : summarySet?.configIds;
          const configId = getOrCreateConfigId(db, model.checksum, session.formatPrompt(""), input, summaryConfigIds);
          const scoredExamples = examples.filter(({ split }) => split !== "train");
          const answers = await collectAnswers(session, scoredExamples, { input, configId }, advance);
          return createResult(db, spec, scoredExamples, answers);
        },
      };
    };
    return datasets.flatMap((dataset) => inputs.map((input) => createTask(dataset, input)));
  },
};
