import * as fc from "fast-check";
import { expect, test } from "vitest";
import { NativeCrashError } from "../../main/lib/errors.ts";
import { findArgmax } from "../../main/summarize/llm/argmax.ts";

test("returns the first maximum, for any vocabulary size and with masked tokens", async () => {
  const logit = fc.oneof(fc.integer({ min: -20, max: 20 }), fc.constant(-Infinity));
  await fc.assert(
    fc.property(fc.array(logit, { minLength: 1, maxLength: 200, size: "max" }), (logits) => {
      fc.pre(logits.some(Number.isFinite));
      expect(findArgmax(Float32Array.from(logits))).toBe(logits.indexOf(Math.max(...logits)));
    }),
    { seed: 3, numRuns: 500 },
  );
});

test("a smaller vocabulary is not affected by the logits of an earlier, larger one", () => {
  expect(findArgmax(Float32Array.from({ length: 262_144 }, (_, index) => index))).toBe(262_143);
  expect(findArgmax(Float32Array.of(-3, -1, -2))).toBe(1);
});

test.for([Number.NaN, Infinity])("a logit of %d at any index throws NativeCrashError", (value) => {
  for (let index = 0; index < 40; index++)
    expect(() => findArgmax(new Float32Array(40).with(5, 9).with(index, value))).toThrow(NativeCrashError);
});

test("logits that are all -Infinity throw NativeCrashError", () => {
  expect(() => findArgmax(new Float32Array(40).fill(-Infinity))).toThrow(NativeCrashError);
});
