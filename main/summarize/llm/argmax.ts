// The GPU is idle while the host selects tokens. llama.cpp's backend sampling is no alternative: it adds graph nodes
// for each sequence, and returns no logit by which a non-finite result could be detected.
import type { Token } from "node-llama-cpp";
import compile from "watr/compile";
import { NativeCrashError } from "../../lib/errors.ts";
import { PAGE_BYTES, webAssembly } from "../../lib/webassembly.ts";

/** Logits that one iteration of the SIMD loop compares. */
const BLOCK_LENGTH = 16;
const BLOCK_BYTES = BLOCK_LENGTH * Float32Array.BYTES_PER_ELEMENT;

const buildComparison = (byteOffset: number) =>
  `(f32x4.le (v128.load offset=${byteOffset} (local.get $offset)) (local.get $thresholds))`;

const SOURCE = `(module
  (import "env" "memory" (memory 1))
  (func (export "findBlockAbove") (param $offset i32) (param $threshold f32) (result i32) (local $thresholds v128)
    (local.set $thresholds (f32x4.splat (local.get $threshold)))
    (loop $nextBlock
      (if (i32x4.all_true (v128.and
            (v128.and ${buildComparison(0)} ${buildComparison(16)})
            (v128.and ${buildComparison(32)} ${buildComparison(48)})))
        (then
          (local.set $offset (i32.add (local.get $offset) (i32.const ${BLOCK_BYTES})))
          (br $nextBlock))))
    (local.get $offset)))`;

const memory = new webAssembly.Memory({ initial: 1 });
const { findBlockAbove } = new webAssembly.Instance(new webAssembly.Module(compile(SOURCE)), { env: { memory } })
  .exports as {
  /** Returns the byte offset of the first block from `byteOffset` on that holds NaN or a value above `threshold`. */
  findBlockAbove: (byteOffset: number, threshold: number) => number;
};

/** Copies `logits` into the module's memory, followed by a NaN sentinel that ends the search. */
function loadLogits(logits: Float32Array): void {
  const missingBytes = logits.byteLength + BLOCK_BYTES - memory.buffer.byteLength;
  if (missingBytes > 0) memory.grow(Math.ceil(missingBytes / PAGE_BYTES));
  const values = new Float32Array(memory.buffer);
  values.set(logits);
  values[logits.length] = Number.NaN;
}

/**
 * Returns the token with the highest logit, and the first of several that tie.
 * Throws `NativeCrashError` if a logit is NaN or the maximum is infinite, which indicates a failing GPU or driver.
 */
export function findArgmax(logits: Float32Array): Token {
  loadLogits(logits);
  let maxIndex = 0;
  let maxLogit = -Infinity;
  for (let index = 0; index < logits.length;) {
    index = findBlockAbove(index * logits.BYTES_PER_ELEMENT, maxLogit) / logits.BYTES_PER_ELEMENT;
    for (const blockEnd = Math.min(index + BLOCK_LENGTH, logits.length); index < blockEnd; index++) {
      const logit = logits[index]!;
      if (logit <= maxLogit) continue;
      if (!Number.isFinite(logit)) throw new NativeCrashError(`The logit of token ${index} is ${logit}.`);
      maxIndex = index;
      maxLogit = logit;
    }
  }
  if (maxLogit === -Infinity) throw new NativeCrashError("All logits are -Infinity.");
  return maxIndex as Token;
}
