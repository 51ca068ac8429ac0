// Rounds the weights to float16 on the GPU. WGSL leaves the rounding mode of its conversions to the driver, so this uses integer arithmetic.
import { defineElementwiseKernel } from "./kernel.ts";
import type { OptimizerConfig } from "./optimizer.ts";
import { Program } from "./program.ts";
import type { WeightBufferName } from "./weight-layout.ts";

/** Receives the packed float16 weights. It is unused between steps. */
export const PACKED_BUFFER: WeightBufferName = "gradients";

/** Rounds to the nearest value with ties to even, as `Float16Array` does. */
const ROUND_AND_PACK = defineElementwiseKernel({
  name: "float16 packing",
  outputs: { weights: "vec2u", packed: "u32" },
  preamble: `
    fn toFloat16Bits(bits: u32) -> u32 {
      let signBit = (bits >> 16u) & 0x8000u;
      let magnitude = bits & 0x7fffffffu;
      if (magnitude >= 0x47800000u) { return signBit | select(0x7c00u, 0x7e00u, magnitude > 0x7f800000u); }
      if (magnitude < 0x33000000u) { return signBit; }
      let exponent = magnitude >> 23u;
      let isSubnormal = exponent < 113u;
      let unrounded = select(magnitude - 0x38000000u, (magnitude & 0x7fffffu) | 0x800000u, isSubnormal);
      let shift = select(13u, 126u - exponent, isSubnormal);
      return signBit | ((unrounded + (1u << (shift - 1u)) - 1u + ((unrounded >> shift) & 1u)) >> shift);
    }
    fn toFloat32Bits(bits: u32) -> u32 {
      let magnitude = bits & 0x7fffu;
      let rebiased = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
      return ((bits & 0x8000u) << 16u) | select(rebiased, bitcast<u32>(f32(magnitude) * 0x1p-24f), magnitude < 0x400u);
    }`,
  body: `
    let low = toFloat16Bits(weights[i].x);
    let high = toFloat16Bits(weights[i].y);
    packed[i] = low | (high << 16u);
    weights[i] = vec2u(toFloat32Bits(low), toFloat32Bits(high));`,
});

/** Returns a program that rounds the weights in place, and writes them as float16 to the start of `PACKED_BUFFER`. */
export function createPackingProgram({ layout, maxBindingBytes }: OptimizerConfig): Program {
  const program = new Program("float16 packing");
  for (const chunk of layout.splitIntoChunks(maxBindingBytes)) {
    const packed = { ...chunk.weightsF16, buffer: PACKED_BUFFER };
    program.dispatchElementwise(packed.byteLength / 4, ROUND_AND_PACK, { weights: chunk.weights, packed });
  }
  return program;
}
