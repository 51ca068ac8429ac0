import type { Token } from "node-llama-cpp";
import { mean, sum } from "simple-statistics";
import { UserError } from "../../lib/errors.ts";
import { splitText } from "../chunking.ts";
import type { BatchingConfig } from "./batching-config.ts";
import { generateCompletions } from "./generate.ts";
import type { LanguageModel } from "./language-model.ts";
import type { GenerationRequest } from "./request.ts";

/** Scoring has no decode steps, so batching only serves to fill the token budget with several short prompts. */
const PREFILL_ONLY_CONFIG: BatchingConfig = {
  isUnifiedKv: true,
  maxRunningRequests: 4,
  prefillMode: "mixed",
  maxDraftTokens: 0,
  isQuantizedKv: false,
};
/** How SentencePiece and byte-level BPE vocabularies spell a leading space. */
const LEADING_SPACE = /^[▁Ġ]/;

/** Returns the tokens that spell the lowercase `word` in any case, with or without a leading space. */
function findWordTokens({ tokenizer }: LanguageModel, word: string): Token[] {
  return tokenizer.fileInfo.metadata.tokenizer.ggml.tokens.flatMap((text, token) =>
    text.replace(LEADING_SPACE, "").toLowerCase() === word ? [token as Token] : [],
  );
}

/** Scores yes/no questions by the logits of the first output token. */
export class YesNoScorer {
  readonly #model: LanguageModel;
  readonly #yesTokens: Token[];
  readonly #noTokens: Token[];

  constructor(model: LanguageModel) {
    this.#model = model;
    this.#yesTokens = findWordTokens(model, "yes");
    this.#noTokens = findWordTokens(model, "no");
    if (this.#yesTokens.length === 0 || this.#noTokens.length === 0)
      throw new UserError("invalid_input", `${model.name} has no tokens for yes and no. Choose another model.`);
  }

  /**
   * Yields each item with P(yes) / (P(yes) + P(no)), in order of completion. A text that exceeds the context gets the
   * mean over its chunks. `onStart` is called before each tokenization of an item's whole text.
   */
  async *scoreAll<Item>(
    items: Item[],
    getText: (item: Item) => string,
    buildQuestion: (text: string) => string,
    onStart?: (item: Item) => void,
  ): AsyncGenerator<[Item, number]> {
    const { tokenizeChat, maxSequenceLength, name } = this.#model;
    const candidateTokens = [...this.#yesTokens, ...this.#noTokens];
    const requests = items.map((item) => ({
      characterCount: getText(item).length,
      tokenize(): GenerationRequest & { item: Item; promptLength: number } {
        onStart?.(item);
        const prompt = tokenizeChat(buildQuestion(getText(item)));
        return { item, promptLength: prompt.length, prompts: [prompt], maxTokens: 1, candidateTokens };
      },
    }));
    const oversizedItems: { item: Item; chunkCount: number }[] = [];
    const results = generateCompletions(this.#model, PREFILL_ONLY_CONFIG, { requests, maxPromptsPerRequest: 1 });
    for await (const [{ item, promptLength }, [completion] = []] of results) {
      if (completion) yield [item, this.#computeYesProbability(completion.candidateLogits)];
      else oversizedItems.push({ item, chunkCount: Math.floor(promptLength / maxSequenceLength) + 1 });
    }
    if (oversizedItems.length > 0 && tokenizeChat(buildQuestion("")).length > maxSequenceLength / 2) {
      throw new UserError(
        "resource_exhausted",
        `The context of ${name} has ${maxSequenceLength} tokens, which is too small for the question.`,
      );
    }
    for (const { item, chunkCount } of oversizedItems) {
      const chunks = splitText(getText(item), chunkCount);
      const chunkScores = await Array.fromAsync(this.scoreAll(chunks, (chunk) => chunk, buildQuestion));
      yield [item, mean(chunkScores.map(([, probability]) => probability))];
    }
  }

  /** A softmax over the candidate tokens, of which the yes tokens come first. */
  #computeYesProbability(candidateLogits: number[]): number {
    const maxLogit = Math.max(...candidateLogits);
    const weights = candidateLogits.map((logit) => Math.exp(logit - maxLogit));
    return sum(weights.slice(0, this.#yesTokens.length)) / sum(weights);
  }
}
