import type { GgufInsights } from "node-llama-cpp";
import { getKvType, KV_BLOCK_CELLS, type KvCacheShape, MAX_BATCH_TOKENS } from "./kv-cache.ts";

export interface MemoryAmount {
  gpuBytes: number;
  systemBytes: number;
}

/** Predicts the memory that one model needs when `gpuLayerCount` of its layers are offloaded to the GPU. */
export interface MemoryEstimator {
  layerCount: number;
  /** The context length that the model was trained with, in tokens. */
  contextLength: number;
  estimateWeights(gpuLayerCount: number): Promise<MemoryAmount>;
  /** Includes the compute buffers of a full batch. */
  estimateKvCache(gpuLayerCount: number, shape: KvCacheShape): Promise<MemoryAmount>;
}

/** The estimates come from llama.cpp, which loads the model without allocating. Without a GPU, all memory is system memory. */
export function createMemoryEstimator(insights: GgufInsights, hasGpu: boolean): MemoryEstimator {
  const toMemoryAmount = ({ gpuVram, cpuRam }: { gpuVram: number; cpuRam: number }): MemoryAmount =>
    hasGpu ? { gpuBytes: gpuVram, systemBytes: cpuRam } : { gpuBytes: 0, systemBytes: gpuVram + cpuRam };
  const estimatePerSequenceCache = async (gpuLayerCount: number, shape: KvCacheShape) =>
    toMemoryAmount(
      await insights.estimateContextResourceRequirementsV2({
        modelGpuLayers: gpuLayerCount,
        sequences: shape.sequenceCount,
        contextSize: shape.cellCount,
        batchSize: MAX_BATCH_TOKENS,
        flashAttention: true,
        swaFullCache: shape.isUnified,
        kvCacheKeyType: getKvType(shape),
        kvCacheValueType: getKvType(shape),
      }),
    );
  return {
    layerCount: insights.totalLayers,
    contextLength: insights.trainContextSize!,
    estimateWeights: async (gpuLayerCount) =>
      toMemoryAmount(await insights.estimateModelResourceRequirementsV2({ gpuLayers: gpuLayerCount })),
    async estimateKvCache(gpuLayerCount, shape) {
      if (!shape.isUnified) return estimatePerSequenceCache(gpuLayerCount, shape);
      // node-llama-cpp cannot estimate a unified cache, so it is modelled as one long sequence.
      const pool = await estimatePerSequenceCache(gpuLayerCount, { ...shape, sequenceCount: 1 });
      if (!insights.isRecurrent && !insights.isHybrid) return pool;
      // Each further sequence adds a recurrent state: the difference between two caches with equally many cells.
      const manySequences = await estimatePerSequenceCache(gpuLayerCount, { ...shape, cellCount: KV_BLOCK_CELLS });
      const oneSequence = await estimatePerSequenceCache(gpuLayerCount, {
        ...shape,
        sequenceCount: 1,
        cellCount: shape.sequenceCount * KV_BLOCK_CELLS,
      });
      const addRecurrentStates = (field: keyof MemoryAmount) =>
        pool[field] + Math.max(0, manySequences[field] - oneSequence[field]);
      return { gpuBytes: addRecurrentStates("gpuBytes"), systemBytes: addRecurrentStates("systemBytes") };
    },
  };
}
