/** The cosines and sines of the rotary position embedding (RoPE), each of shape [positions, headDim / 2]. */
export type RopeTables = Record<"cos" | "sin", Float32Array>;

/** The angles are rounded to float32, as in Transformers. At position 8,191 that changes them by up to 5e-4. */
export function computeRopeTables(base: number, headDim: number, positionCount: number): RopeTables {
  const pairCount = headDim / 2;
  const frequencies = Float32Array.from(
    { length: pairCount },
    (_, pair) => 1 / Math.fround(base ** (pair / pairCount)),
  );
  const angles = new Float32Array(positionCount * pairCount).map(
    (_, index) => Math.floor(index / pairCount) * frequencies[index % pairCount]!,
  );
  return { cos: angles.map(Math.cos), sin: angles.map(Math.sin) };
}
