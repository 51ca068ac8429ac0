// Splits a model's uncalibrated logit for one note into a baseline and additive terms. The terms are exact for coded
// fields and for linear text models. An encoder's terms are occlusion effects, and the rest of its logit is one residual.
import { chunk, sum } from "simple-statistics";
import { logit } from "../statistics/logistic.ts";
import { splitSentences } from "../summarize/sentences.ts";
import type { NoteFeatures } from "./features.ts";
import { mergeSummaries } from "./inputs.ts";
import type { ModelRecord } from "./model.ts";
import type { Scorer } from "./scorer.ts";

/** Each term is a difference from the average training note. The baseline is the logit minus all the terms. */
export interface LogitDecomposition {
  fieldTerms: Map<string, number>;
  sentenceTerms: Map<string, number>;
  /** The term of the words that the text lacks, and the most influential of them by sign. */
  absenceTerm: number;
  absentWordTerms: Map<string, number>;
  /** The term of the text that is not among `sentenceTerms`: headings, and the blocks that screening passed over. */
  unassignedTerm: number;
  /** An encoder's term that no single sentence accounts for. */
  residualTerm: number;
  /** By sentence: the decrease in the logit when that sentence alone is removed. These do not add up. */
  occlusionTerms: Map<string, number>;
}

export type DecomposableModel = Pick<ModelRecord, "calibration"> & Partial<Pick<ModelRecord, "baseModels">>;

interface WeightedComponent {
  scorer: Scorer;
  model: DecomposableModel;
  weight: number;
}

/** Each occlusion searches the whole text, so their cost is quadratic in its length. */
const MAX_LINEAR_OCCLUSIONS = 400;
/** An encoder needs a forward pass for each occlusion, so a text with more sentences is first screened in blocks. */
const MAX_FORWARD_PASSES = 80;
const BLOCK_COUNT = 24;
const MERGED_INPUT_SEPARATOR = mergeSummaries(["", ""]).trim();

function listComponents(scorer: Scorer, model: DecomposableModel): WeightedComponent[] {
  if (!scorer.members) return [{ scorer, model, weight: 1 }];
  return scorer.members.map((member, index) => ({ ...member, model: model.baseModels![index]! }));
}

function addTerm(terms: Map<string, number>, key: string, term: number): void {
  terms.set(key, (terms.get(key) ?? 0) + term);
}

/** The lister returns the distinct sentences of some text inputs, those of the summaries first. */
function createSentenceLister(note: NoteFeatures): (textInputs: string[]) => string[] {
  const sentencesByInput = new Map<string, string[]>();
  const splitInput = (input: string) => {
    const text = note.getText(input);
    return splitSentences(text)
      .map(({ start, end }) => text.slice(start, end))
      .filter((sentence) => sentence !== MERGED_INPUT_SEPARATOR);
  };
  return (textInputs) => [
    ...new Set(textInputs.toReversed().flatMap((input) => sentencesByInput.getOrInsertComputed(input, splitInput))),
  ];
}

/** A missing field is imputed with its training mean. A field's term does not depend on the text, so the text is omitted. */
async function computeFieldTerms({ fields }: NoteFeatures, scorer: Scorer): Promise<[field: string, term: number][]> {
  const modelFields = [...new Set(scorer.codedFields)].filter((field) => field in fields);
  if (modelFields.length === 0) return [];
  const fieldSets = [{}, ...modelFields.map((field) => ({ [field]: fields[field]! }))];
  const probabilities = await scorer.score(fieldSets.map((fieldSet) => ({ fields: fieldSet, getText: () => "" })));
  return modelFields.map((field, index) => [field, logit(probabilities[index + 1]!) - logit(probabilities[0]!)]);
}

/** A model that was calibrated by an earlier release has no mean logit, so an empty text is its reference. */
async function getReferenceLogit({ scorer, model }: WeightedComponent): Promise<number> {
  return model.calibration?.meanLogit ?? logit((await scorer.score([{ fields: {}, getText: () => "" }]))[0]!);
}

/** Returns the decrease in the logit when each of `sentences` is removed. */
async function occludeSentences(note: NoteFeatures, noteLogit: number, scorer: Scorer, sentences: string[]) {
  const probabilities = await scorer.scoreOcclusions(note, sentences);
  return new Map(sentences.map((sentence, index) => [sentence, noteLogit - logit(probabilities[index]!)]));
}

/** Occludes blocks of consecutive sentences. Returns the sentences of the most influential ones, and the others' summed term. */
async function screenSentences(note: NoteFeatures, noteLogit: number, scorer: Scorer, sentences: string[]) {
  if (sentences.length <= MAX_FORWARD_PASSES) return { candidates: sentences, screenedOutTerm: 0 };
  const blocks = chunk(sentences, Math.ceil(sentences.length / BLOCK_COUNT));
  const probabilities = await scorer.score(
    blocks.map((block) => ({
      fields: note.fields,
      getText: (input) => block.reduce((text, sentence) => text.replaceAll(sentence, ""), note.getText(input)),
    })),
  );
  const rankedBlocks = blocks
    .map((block, index) => ({ block, term: noteLogit - logit(probabilities[index]!) }))
    .sort((a, b) => Math.abs(b.term) - Math.abs(a.term));
  const refinedCount = Math.max(1, Math.floor((MAX_FORWARD_PASSES - BLOCK_COUNT) / blocks[0]!.length));
  return {
    candidates: rankedBlocks.slice(0, refinedCount).flatMap(({ block }) => block),
    screenedOutTerm: sum(rankedBlocks.slice(refinedCount).map(({ term }) => term)),
  };
}

/** Adds the terms of one model's text, whose distinct sentences are `sentences`, to `result`. */
async function addTextTerms(
  result: LogitDecomposition,
  note: NoteFeatures,
  noteLogit: number,
  sentences: string[],
  component: WeightedComponent,
): Promise<void> {
  const { scorer, weight } = component;
  const addTerms = (target: Map<string, number>, terms: Iterable<readonly [key: string, term: number]>) => {
    for (const [key, term] of terms) addTerm(target, key, weight * term);
  };
  const wordAttribution = scorer.attributeWords?.(note, sentences);
  if (wordAttribution) {
    const { spanTerms, unassignedTerm, absenceTerm, absentWords } = wordAttribution;
    addTerms(
      result.occlusionTerms,
      await occludeSentences(note, noteLogit, scorer, sentences.slice(0, MAX_LINEAR_OCCLUSIONS)),
    );
    addTerms(
      result.sentenceTerms,
      spanTerms.map((term, index) => [sentences[index]!, term] as const),
    );
    addTerms(
      result.absentWordTerms,
      absentWords.map(({ word, term }) => [word, term] as const),
    );
    result.unassignedTerm += weight * unassignedTerm;
    result.absenceTerm += weight * absenceTerm;
    return;
  }
  const { candidates, screenedOutTerm } = await screenSentences(note, noteLogit, scorer, sentences);
  const terms = await occludeSentences(note, noteLogit, scorer, candidates);
  addTerms(result.occlusionTerms, terms);
  addTerms(result.sentenceTerms, terms);
  result.unassignedTerm += weight * screenedOutTerm;
  const explainedTerm = sum([...terms.values()]) + screenedOutTerm;
  result.residualTerm += weight * (noteLogit - (await getReferenceLogit(component)) - explainedTerm);
}

/** `probability` is the output of `scorer` for `features`. */
export async function decomposeLogit(
  features: NoteFeatures,
  probability: number,
  scorer: Scorer,
  model: DecomposableModel,
): Promise<LogitDecomposition> {
  const textsByInput = new Map<string, string>();
  const note: NoteFeatures = {
    fields: features.fields,
    getText: (input) => textsByInput.getOrInsertComputed(input, features.getText),
  };
  const listSentences = createSentenceLister(note);
  const result: LogitDecomposition = {
    fieldTerms: new Map(),
    sentenceTerms: new Map(),
    absenceTerm: 0,
    absentWordTerms: new Map(),
    unassignedTerm: 0,
    residualTerm: 0,
    occlusionTerms: new Map(),
  };
  for (const component of listComponents(scorer, model)) {
    for (const [field, term] of await computeFieldTerms(note, component.scorer))
      addTerm(result.fieldTerms, field, component.weight * term);
    const { textInputs } = component.scorer;
    if (textInputs.length === 0) continue;
    const noteLogit = logit(scorer.members ? (await component.scorer.score([note]))[0]! : probability);
    await addTextTerms(result, note, noteLogit, listSentences(textInputs), component);
  }
  return result;
}
