// The buffers that describe a micro-batch to the kernels. Its sequences are packed: concatenated without padding.
import type { EmbeddingsDescription } from "../../../models/encoders/description.ts";
import type { TokenIds } from "../backend.ts";
import type { RopeTables } from "../rope.ts";
import type { BufferRange } from "./program.ts";

/** The maximum number of sequences whose margins the GPU holds between two readbacks. */
export const MAX_SEQUENCES_PER_READBACK = 1024;

export const MARGINS: BufferRange = { buffer: "margins", byteOffset: 0, byteLength: 4 * MAX_SEQUENCES_PER_READBACK };
export const TARGETS: BufferRange = { buffer: "targets", byteOffset: 0, byteLength: 8 * MAX_SEQUENCES_PER_READBACK };

export interface InputRanges {
  /** Each sequence's first row, followed by the token count. */
  seqOffsets: BufferRange;
  /** Each token's word id and position id. */
  embeddingIds: BufferRange;
  /** The tokens that read each row of an embedding table, for the backward pass. */
  invertedIndexes: Record<"word" | "position", BufferRange>;
}

function createUint32Range(buffer: string, length: number): BufferRange {
  return { buffer, byteOffset: 0, byteLength: 4 * length };
}

export function getInputRanges(sequenceCount: number, tokenCount: number): InputRanges {
  return {
    seqOffsets: createUint32Range("seqOffsets", sequenceCount + 1),
    embeddingIds: createUint32Range("embeddingIds", 2 * tokenCount),
    invertedIndexes: {
      word: createUint32Range("wordIndex", 4 * tokenCount),
      position: createUint32Range("positionIndex", 4 * tokenCount),
    },
  };
}

/** Returns the ranges of the `RopeTables` of `base`, each with `valueCount` values. A backend uploads them once. */
export function getRopeRanges(base: number, valueCount: number): Record<keyof RopeTables, BufferRange> {
  const createRange = (name: string) => ({ buffer: `${name} ${base}`, byteOffset: 0, byteLength: 4 * valueCount });
  return { cos: createRange("cos"), sin: createRange("sin") };
}

/**
 * Groups the tokens by word id (`component` 0) or position id (1). The result starts with `tokenCount` triples of
 * [id, start, end], of which the unused ones are zero. `start` and `end` delimit that id's token indices in the rest of it.
 */
function buildInvertedIndex(embeddingIds: Uint32Array, component: 0 | 1): Uint32Array {
  const tokenCount = embeddingIds.length / 2;
  const tokensById = Map.groupBy(Array(tokenCount).keys(), (token) => embeddingIds[2 * token + component]!);
  const invertedIndex = new Uint32Array(4 * tokenCount);
  let entryIndex = 0;
  let start = 3 * tokenCount;
  for (const [id, tokens] of tokensById) {
    invertedIndex.set([id, start, start + tokens.length], 3 * entryIndex++);
    invertedIndex.set(tokens, start);
    start += tokens.length;
  }
  return invertedIndex;
}

/** Returns the data to upload for a micro-batch. */
export function buildInputs(
  sequences: TokenIds[],
  { tables, firstPositionId }: EmbeddingsDescription,
  isTraining: boolean,
): [BufferRange, Uint32Array][] {
  const seqOffsets = new Uint32Array(sequences.length + 1);
  let tokenCount = 0;
  for (const [index, { length }] of sequences.entries()) {
    tokenCount += length;
    seqOffsets[index + 1] = tokenCount;
  }
  const embeddingIds = new Uint32Array(2 * tokenCount);
  let offset = 0;
  for (const sequence of sequences) {
    for (let position = 0; position < sequence.length; position++) {
      embeddingIds[offset++] = sequence[position]!;
      embeddingIds[offset++] = firstPositionId + position;
    }
  }
  const ranges = getInputRanges(sequences.length, tokenCount);
  const inputs: [BufferRange, Uint32Array][] = [
    [ranges.seqOffsets, seqOffsets],
    [ranges.embeddingIds, embeddingIds],
  ];
  if (isTraining) inputs.push([ranges.invertedIndexes.word, buildInvertedIndex(embeddingIds, 0)]);
  if (isTraining && tables.position)
    inputs.push([ranges.invertedIndexes.position, buildInvertedIndex(embeddingIds, 1)]);
  return inputs;
}
