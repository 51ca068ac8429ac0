import type { Token } from "node-llama-cpp";
import { sum } from "simple-statistics";
import { type BatchSlice, type KvCache, MAX_BATCH_TOKENS, roundDownToTile } from "../../models/llama/kv-cache.ts";
import type { BatchingConfig } from "./batching-config.ts";
import { type Completion, countRequiredKvCells, type GenerationRequest, getSharedPrefixLength } from "./request.ts";
import { Sequence } from "./sequence.ts";

/** The fraction of a request's time that progress reports attribute to prefill. */
const PREFILL_PROGRESS_FRACTION = 0.4;

export interface RequestSource<Request extends GenerationRequest> {
  /** Removes and returns a waiting request that needs at most `freeCellCount` KV cells, if there is one. */
  takeRequest(freeCellCount: number): Request | undefined;
  /** Called after each step, with the fraction of the request's work that one of its sequences did. */
  onProgress?(request: Request, fraction: number): Promise<void>;
}

/** An admitted request, with the sequences of its prompts. */
interface SequenceGroup<Request extends GenerationRequest> {
  request: Request;
  /** The group owns a contiguous range of sequence ids, which starts here. */
  firstSequenceId: number;
  sharedPrefixLength: number;
  /** The KV cells that the group can still come to need. They are reserved at admission, so nothing is ever preempted. */
  reservedCellCount: number;
  /** The unfinished sequences. The group is finished when none is left. */
  sequences: Sequence[];
  /** The first prompt that has no sequence yet. */
  nextPromptIndex: number;
  /** By prompt index. */
  completions: Completion[];
}

interface GroupedSequence<Request extends GenerationRequest> {
  group: SequenceGroup<Request>;
  sequence: Sequence;
}

interface ScheduledSequence<Request extends GenerationRequest> extends GroupedSequence<Request> {
  slice: BatchSlice;
}

/** One forward pass that has been submitted to the device. */
interface SchedulerStep<Request extends GenerationRequest> {
  scheduled: ScheduledSequence<Request>[];
  logits: Promise<Float32Array[][]>;
}

/**
 * Continuous batching over one KV cache, with chunked prefill, prefix sharing and speculative decoding.
 * Each step spends a token budget of `MAX_BATCH_TOKENS`, first on decode tokens and then on prefill chunks.
 */
export class Scheduler<Request extends GenerationRequest> {
  readonly #cache: KvCache;
  readonly #config: BatchingConfig;
  readonly #isEndToken: (token: Token) => boolean;
  /** In order of admission. */
  #running: SequenceGroup<Request>[] = [];

  /**
   * The cache's sequence ids are divided equally among `config.maxRunningRequests` requests.
   * A request needs one id for each prompt in a unified cache, and else a single id.
   */
  constructor(cache: KvCache, config: BatchingConfig, isEndToken: (token: Token) => boolean) {
    this.#cache = cache;
    this.#config = config;
    this.#isEndToken = isEndToken;
  }

  /**
   * Yields each request as it finishes, until none is running and `source` has none that fits.
   * The KV cache is left empty, also after an error or an early return.
   *
   * Only sampling and scheduling run between two steps. Admission (which tokenizes), progress reports and the consumer
   * of the results overlap the next step, so that the device does not wait for them.
   */
  async *run(source: RequestSource<Request>): AsyncGenerator<[Request, Completion[]]> {
    let runningStep: SchedulerStep<Request> | undefined;
    try {
      do {
        const progressUpdates = runningStep ? await this.#finishStep(runningStep) : [];
        const finishedGroups = this.#running.filter(({ sequences }) => sequences.length === 0);
        this.#running = this.#running.filter(({ sequences }) => sequences.length > 0);
        runningStep = this.#startStep();
        for (const { request, fraction } of progressUpdates) await source.onProgress?.(request, fraction);
        for (const { request, completions } of finishedGroups) yield [request, completions];
        this.#admitRequests(source, runningStep);
        runningStep ??= this.#startStep();
      } while (runningStep);
    } finally {
      await Promise.allSettled([runningStep?.logits]);
      for (const { sequences } of this.#running.splice(0)) {
        for (const { id } of sequences) this.#cache.truncateSequence(id, 0);
      }
    }
  }

  /** Returns undefined if no request is running. The cache must not be touched until the step's `logits` settle. */
  #startStep(): SchedulerStep<Request> | undefined {
    if (this.#running.length === 0) return undefined;
    for (const group of this.#running) this.#forkSharedPrefix(group);
    const scheduled = this.#schedule();
    const logits = this.#cache.forward(scheduled.map(({ slice }) => slice));
    // A rejection is handled later, by #finishStep.
    logits.catch(() => {});
    return { scheduled, logits };
  }

  /** Samples each sequence's next tokens. Returns the fraction of its request's work that each sequence did. */
  async #finishStep({ scheduled, logits }: SchedulerStep<Request>): Promise<{ request: Request; fraction: number }[]> {
    const logitsBySlice = await logits;
    return scheduled.map((entry, index) => ({
      request: entry.group.request,
      fraction: this.#updateSequence(entry, logitsBySlice[index]!),
    }));
  }

  /** Admits only as many requests as the next step can start to prefill, because reserved KV cells are idle until then. */
  #admitRequests(source: RequestSource<Request>, runningStep: SchedulerStep<Request> | undefined): void {
    const { isUnified, cellCount } = this.#cache.shape;
    const runningTokenCounts = new Map(
      runningStep?.scheduled.map(({ sequence, slice }) => [sequence, slice.tokens.length]),
    );
    const countUnscheduledTokens = (sequence: Sequence) =>
      sequence.isPrefilling ? sequence.uncomputedTokenCount - (runningTokenCounts.get(sequence) ?? 0) : 0;
    const countPrefillBacklog = () =>
      sum(this.#running.map(({ sequences }) => sum(sequences.map(countUnscheduledTokens))));
    const maxPrefillBacklog = isUnified ? MAX_BATCH_TOKENS : 1;
    while (this.#running.length < this.#config.maxRunningRequests && countPrefillBacklog() < maxPrefillBacklog) {
      const reservedCellCount = isUnified ? sum(this.#running.map((group) => group.reservedCellCount)) : 0;
      const request = source.takeRequest(cellCount - reservedCellCount);
      if (!request) return;
      const firstSequenceId = this.#findFreeSequenceIdRange();
      this.#running.push({
        request,
        firstSequenceId,
        sharedPrefixLength: getSharedPrefixLength(request),
        reservedCellCount: countRequiredKvCells(request, isUnified),
        sequences: [new Sequence(request, 0, firstSequenceId, 0)],
        nextPromptIndex: 1,
        completions: [],
      });
    }
  }

  /** Returns the first id of the lowest range that no running request owns. */
  #findFreeSequenceIdRange(): number {
    const rangeLength = this.#cache.shape.sequenceCount / this.#config.maxRunningRequests;
    let firstSequenceId = 0;
    while (this.#running.some((group) => group.firstSequenceId === firstSequenceId)) firstSequenceId += rangeLength;
    return firstSequenceId;
  }

  /** Returns the next batch. It is sorted because llama.cpp splits a per-sequence batch wherever ids are not consecutive. */
  #schedule(): ScheduledSequence<Request>[] {
    const unfinished = this.#running.flatMap((group) => group.sequences.map((sequence) => ({ group, sequence })));
    const prefilling = unfinished.filter(({ sequence }) => sequence.isPrefilling);
    const decoding = unfinished.filter(({ sequence }) => !sequence.isPrefilling);
    const decodes = this.#scheduleDecodes(decoding, prefilling.length > 0);
    const tokenBudget = MAX_BATCH_TOKENS - sum(decodes.map(({ slice }) => slice.tokens.length));
    const prefills = this.#schedulePrefills(prefilling, tokenBudget);
    return [...decodes, ...prefills].sort((a, b) => a.sequence.id - b.sequence.id);
  }

  #scheduleDecodes(decoding: GroupedSequence<Request>[], hasPrefill: boolean): ScheduledSequence<Request>[] {
    const { prefillMode, maxDraftTokens } = this.#config;
    if (hasPrefill && prefillMode === "separate") return [];
    let selected = decoding;
    if (!hasPrefill && maxDraftTokens === 0) {
      // Sequences that would not fill a tile skip this step, starting with those that have the longest output.
      selected = decoding
        .toSorted((a, b) => a.sequence.outputTokenCount - b.sequence.outputTokenCount)
        .slice(0, roundDownToTile(this.#cache, decoding.length));
    }
    const tokenBudgetPerSequence = Math.floor(MAX_BATCH_TOKENS / selected.length);
    const draftTokenBudget = Math.min(maxDraftTokens, tokenBudgetPerSequence - 1);
    return selected.map(({ group, sequence }) => ({
      group,
      sequence,
      slice: sequence.getDecodeSlice(draftTokenBudget),
    }));
  }

  /** First come, first served. A per-sequence cache prefills only one sequence in a step. */
  #schedulePrefills(prefilling: GroupedSequence<Request>[], tokenBudget: number): ScheduledSequence<Request>[] {
    const { isUnifiedKv } = this.#config;
    const scheduled: ScheduledSequence<Request>[] = [];
    let remainingBudget = tokenBudget;
    for (const { group, sequence } of isUnifiedKv ? prefilling : prefilling.slice(0, 1)) {
      if (remainingBudget === 0) break;
      // A chunk ends exactly at the shared prefix, because a recurrent state can be forked only at its current position.
      const isForkPending = isUnifiedKv && group.nextPromptIndex < group.request.prompts.length;
      const maxChunkLength = isForkPending ? group.sharedPrefixLength - sequence.computedTokenCount : Infinity;
      const slice = sequence.getPrefillChunk(Math.min(remainingBudget, maxChunkLength));
      remainingBudget -= slice.tokens.length;
      scheduled.push({ group, sequence, slice });
    }
    return scheduled;
  }

  /** Applies a step's logits to one sequence. Returns the fraction of the request's work that the slice did. */
  #updateSequence({ group, sequence, slice }: ScheduledSequence<Request>, outputs: Float32Array[]): number {
    const { prompts, maxTokens } = group.request;
    const previousOutputCount = sequence.outputTokenCount;
    const isFirstPrefill = sequence.isPrefilling && sequence.promptIndex === 0;
    const hasRejectedDrafts = sequence.updateFromLogits(slice, outputs, this.#isEndToken);
    if (sequence.completion) {
      this.#finishSequence(group, sequence, sequence.completion);
    } else if (hasRejectedDrafts && !this.#cache.truncateSequence(sequence.id, sequence.computedTokenCount)) {
      throw new Error(
        `Rejected draft tokens after position ${sequence.computedTokenCount} cannot be removed from sequence ${sequence.id}.`,
      );
    }
    const prefillFraction = isFirstPrefill ? slice.tokens.length / prompts[0]!.length : 0;
    const decodeFraction = (sequence.outputTokenCount - previousOutputCount) / (maxTokens * prompts.length);
    return PREFILL_PROGRESS_FRACTION * prefillFraction + (1 - PREFILL_PROGRESS_FRACTION) * decodeFraction;
  }

  /** Once a unified cache holds exactly the shared prefix, starts each remaining prompt on those same cells. */
  #forkSharedPrefix(group: SequenceGroup<Request>): void {
    const { request, firstSequenceId, sharedPrefixLength, sequences } = group;
    if (!this.#cache.shape.isUnified || sequences[0]?.computedTokenCount !== sharedPrefixLength) return;
    for (; group.nextPromptIndex < request.prompts.length; group.nextPromptIndex++) {
      const sequenceId = firstSequenceId + group.nextPromptIndex;
      this.#cache.forkSequence(firstSequenceId, sequenceId);
      sequences.push(new Sequence(request, group.nextPromptIndex, sequenceId, sharedPrefixLength));
    }
  }

  /**
   * Frees the sequence's KV cells. The group's next prompt, if any, takes over the sequence id and the cached prefix.
   * It prefills the prefix again only if the cache cannot be rolled back to it.
   */
  #finishSequence(group: SequenceGroup<Request>, sequence: Sequence, completion: Completion): void {
    const { request, sharedPrefixLength, sequences } = group;
    group.completions[sequence.promptIndex] = completion;
    group.reservedCellCount -= request.prompts[sequence.promptIndex]!.length - sharedPrefixLength + request.maxTokens;
    sequences.splice(sequences.indexOf(sequence), 1);
    const hasNextPrompt = group.nextPromptIndex < request.prompts.length;
    const isPrefixCached = hasNextPrompt && this.#cache.truncateSequence(sequence.id, sharedPrefixLength);
    if (!isPrefixCached) this.#cache.truncateSequence(sequence.id, 0);
    if (hasNextPrompt)
      sequences.push(
        new Sequence(request, group.nextPromptIndex++, sequence.id, isPrefixCached ? sharedPrefixLength : 0),
      );
  }
}
