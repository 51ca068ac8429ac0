import { NativeCrashError } from "../../lib/errors.ts";
import type { EncoderConfig } from "../../models/encoders/config.ts";
import type { TokenizerDefinition } from "../../models/encoders/vocabulary.ts";
import type { NoteFeatures } from "../features.ts";
import { getVoteFunction } from "../inputs.ts";
import type { Scorer } from "../scorer.ts";
import type { StateDict, TokenIds, Workload } from "./backend.ts";
import { CPU_DEVICE, selectDevice, type TrainingDevice } from "./devices.ts";
import { createTokenizer } from "./tokenizer.ts";

/** What is stored with a fine-tuned encoder's weights, so that scoring needs no other file. */
export interface EncoderState {
  config: EncoderConfig;
  tokenizer: TokenizerDefinition;
  /** In tokens. */
  maxLength: number;
  /** One text input, or all aspects for a vote. */
  textInputs: string[];
}

const BATCH_SIZE = 8;

/**
 * `input` selects how the probabilities of a note's texts are pooled. `requestedDevice` defaults to the device that
 * training would select. If a GPU crashes or overflows, scoring continues on the CPU.
 */
export async function createEncoderScorer(
  state: EncoderState,
  weights: StateDict,
  input: string,
  requestedDevice?: TrainingDevice,
): Promise<Scorer & AsyncDisposable> {
  const { config, maxLength, textInputs } = state;
  const workload: Workload = { batchSize: BATCH_SIZE, maxLength, isTraining: false };
  let device = requestedDevice ?? (await selectDevice("auto", { config, workload }));
  const loadBackend = async () => {
    const newBackend = await device.createBackend(config, workload);
    await newBackend.loadState(weights);
    return newBackend;
  };
  let backend = await loadBackend();

  const predict = async (sequences: TokenIds[]): Promise<number[]> => {
    if (!device.isGpu) return await backend.predict(sequences);
    try {
      const probabilities = await backend.predict(sequences);
      if (probabilities.every(Number.isFinite)) return probabilities;
    } catch (error) {
      if (!(error instanceof NativeCrashError)) throw error;
    }
    await backend[Symbol.asyncDispose]();
    device = CPU_DEVICE;
    backend = await loadBackend();
    return await backend.predict(sequences);
  };

  const tokenize = createTokenizer(state.tokenizer, config);
  const vote = getVoteFunction(input);
  const getTexts = (note: NoteFeatures) => textInputs.map((textInput) => note.getText(textInput));
  const scoreTexts = async (textsByNote: string[][]) => {
    // An occlusion usually changes one summary only, so most texts repeat.
    const distinctTexts = [...new Set(textsByNote.flat())];
    const probabilities = await predict(distinctTexts.map((text) => tokenize(text, maxLength).tokenIds));
    const probabilityByText = new Map(distinctTexts.map((text, index) => [text, probabilities[index]!]));
    return textsByNote.map((texts) => vote(texts.map((text) => probabilityByText.get(text)!)));
  };
  return {
    textInputs,
    score: (notes) => scoreTexts(notes.map(getTexts)),
    scoreOcclusions(note, spans) {
      const texts = getTexts(note);
      return scoreTexts(spans.map((span) => texts.map((text) => text.replaceAll(span, ""))));
    },
    isTruncated: (note) => getTexts(note).some((text) => tokenize(text, maxLength).isTruncated),
    [Symbol.asyncDispose]: () => backend[Symbol.asyncDispose](),
  };
}
