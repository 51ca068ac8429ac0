// The three GEMMs of a linear layer (forward, input gradient, weight gradient), with fused epilogues. C is m × n, and
// k is the reduction dimension. Layer widths must be multiples of 8; the token count is arbitrary.
import { memoize } from "../memoize.ts";
import { createAccumulatorEmitter } from "./accumulators.ts";
import type { KernelVariant } from "./device.ts";
import { ACTIVATION_FUNCTIONS, type ActivationType, type Kernel, withDropout } from "./kernel.ts";
import { type Tile, Workgroup } from "./tiles.ts";

interface GemmDefinition extends Pick<Kernel, "inputs" | "outputs" | "preamble">, Partial<Pick<Kernel, "uintParams">> {
  /** Whether the operand is stored with k contiguous. */
  isAKMajor: boolean;
  isBKMajor: boolean;
  /** How the kernel treats the layer's bias, if it has one: it adds it to `acc`, or computes its gradient. */
  biasUse?: "add" | "gradient";
  hasDropout?: boolean;
  /** Writes `acc`, the four results at `row` and `vec4Index`, which is element `i` of C. */
  epilogue: string;
}

const FORWARD = { isAKMajor: true, isBKMajor: true, biasUse: "add", outputs: { c: "Vec4" } } as const;
const INPUT_GRADIENT = { isAKMajor: true, isBKMajor: false, outputs: { c: "Vec4" } };

function defineResidualGemm(type: ActivationType): GemmDefinition {
  return {
    ...FORWARD,
    inputs: { residual: type },
    outputs: { c: type },
    hasDropout: true,
    epilogue: `c[i] = ${type}(vec4f(residual[i]) + acc * getDropoutMask(row, vec4Index));`,
  };
}

const GEMMS = {
  linear: { ...FORWARD, epilogue: "c[i] = Vec4(acc);" },
  "linear, activation": {
    ...FORWARD,
    outputs: { c: "Vec4", derivatives: "Vec4" },
    uintParams: ["useTanh", "isTraining"],
    preamble: ACTIVATION_FUNCTIONS,
    epilogue: `
      var y: mat2x4f;
      if (params.useTanh == 1u) { y = stableTanh(acc); } else { y = gelu(acc); }
      c[i] = Vec4(y[0]);
      if (params.isTraining == 1u) { derivatives[i] = Vec4(y[1]); }`,
  },
  "linear, dropout, residual": defineResidualGemm("Vec4"),
  "linear, dropout, float32 residual": defineResidualGemm("vec4f"),
  "input gradient": {
    ...INPUT_GRADIENT,
    uintParams: ["accumulate"],
    epilogue: `
      var gradient = acc;
      if (params.accumulate == 1u) { gradient += vec4f(c[i]); }
      c[i] = Vec4(gradient);`,
  },
  "input gradient, activation": {
    ...INPUT_GRADIENT,
    inputs: { derivatives: "Vec4" },
    epilogue: "c[i] = Vec4(acc * vec4f(derivatives[i]));",
  },
  "weight gradient": {
    isAKMajor: false,
    isBKMajor: false,
    biasUse: "gradient",
    outputs: { c: "vec4f" },
    uintParams: ["accumulate"],
    epilogue: `
      var gradient = acc;
      if (params.accumulate == 1u) { gradient += c[i]; }
      c[i] = gradient;`,
  },
} satisfies Record<string, GemmDefinition>;
export type GemmName = keyof typeof GEMMS;

/**
 * Fuses the bias gradient into the weight gradient's GEMM. It is the sum of A over k, and the workgroups of the first
 * grid column have all of A in their tiles already.
 */
function emitBiasGradient(workgroup: Workgroup, aTile: Tile): { accumulate: string; write: string } {
  const vec4sPerRow = aTile.columnCount / 4;
  const threadsPerColumn = workgroup.threadCount / vec4sPerRow;
  const tileRow = `k * ${threadsPerColumn}u + tid / ${vec4sPerRow}u`;
  return {
    accumulate: `
      if (groupId.x == 0u) {
        for (var k = 0u; k < ${aTile.rowCount / threadsPerColumn}u; k++) {
          biasGradient += ${workgroup.emitVec4Read(aTile, tileRow, `tid % ${vec4sPerRow}u`)};
        }
      }`,
    write: `
      smem[tid] = bitcast<Vec128>(biasGradient);
      workgroupBarrier();
      if (groupId.x == 0u && tid < ${vec4sPerRow}u && mStart + 4u * tid < params.m) {
        for (var k = 1u; k < ${threadsPerColumn}u; k++) { biasGradient += bitcast<vec4f>(smem[k * ${vec4sPerRow}u + tid]); }
        if (params.accumulate == 1u) { biasGradient += dBias[mStart / 4u + tid]; }
        dBias[mStart / 4u + tid] = biasGradient;
      }`,
  };
}

/** Returns the kernel in which each workgroup computes a `tileSize` × `tileSize` block of C. */
function buildGemmKernel(variant: KernelVariant, name: GemmName, tileSize: 64 | 128, hasBias: boolean): Kernel {
  const definition: GemmDefinition = GEMMS[name];
  const biasUse = hasBias ? definition.biasUse : undefined;
  const { inputs, outputs, uintParams = [], preamble = "", epilogue } = definition;
  const workgroup = new Workgroup(variant, variant.name === "tensor cores" ? 128 : 256);
  const { threadCount, valuesPerVec128 } = workgroup;
  const tileK = 4 * valuesPerVec128;

  /** `outerAxis` is the operand's m or n dimension: its size, and the index at which this workgroup starts. */
  const createOperand = (array: string, outerAxis: { size: string; start: string }, isKMajor: boolean) => {
    const kAxis = { size: "params.k", start: "kStart" };
    const rowAxis = isKMajor ? outerAxis : kAxis;
    const columnAxis = isKMajor ? kAxis : outerAxis;
    const tile = isKMajor ? workgroup.allocateTile(tileSize, tileK) : workgroup.allocateTile(tileK, tileSize);
    const loadFunction = `
      fn load_${array}(row: u32, element: u32) -> Vec128 {
        if (row >= ${rowAxis.size} || element >= ${columnAxis.size} / ${valuesPerVec128}u) { return Vec128(); }
        return ${array}[row * (${columnAxis.size} / ${valuesPerVec128}u) + element];
      }`;
    const emitLoad = (row: string, element: string) =>
      `load_${array}(${rowAxis.start} + ${row}, ${columnAxis.start} / ${valuesPerVec128}u + ${element})`;
    return { tile, isKMajor, loadFunction, ...workgroup.createTileLoader(array, tile, emitLoad) };
  };
  const a = createOperand("a", { size: "params.m", start: "mStart" }, definition.isAKMajor);
  const b = createOperand("b", { size: "params.n", start: "nStart" }, definition.isBKMajor);
  const accumulator = createAccumulatorEmitter(workgroup, tileSize, tileSize);
  const biasGradient = biasUse === "gradient" ? emitBiasGradient(workgroup, a.tile) : { accumulate: "", write: "" };

  const body = `
    let mStart = groupId.y * ${tileSize}u;
    let nStart = groupId.x * ${tileSize}u;
    var kStart = 0u;
    var biasGradient = vec4f();
    ${accumulator.emitDeclaration("acc")}
    ${a.declareRegisters} ${b.declareRegisters}
    ${a.prefetch} ${b.prefetch}
    while (kStart < params.k) {
      ${a.store} ${b.store}
      workgroupBarrier();
      kStart += ${tileK}u;
      ${a.prefetch} ${b.prefetch}
      ${accumulator.emitMultiplyAccumulate("acc", a, b)}
      ${biasGradient.accumulate}
      workgroupBarrier();
    }
    ${accumulator.emitEpilogue(["acc"], 0, "writeOutput(mStart + row, nStart / 4u + vec4Index, acc);")}
    ${biasGradient.write}`;
  const kernel: Kernel = {
    name,
    threadCount,
    inputs: { a: "Vec128", b: "Vec128", ...(biasUse === "add" && { bias: "vec4f" }), ...inputs },
    outputs: { ...outputs, ...(biasUse === "gradient" && { dBias: "vec4f" }) },
    uintParams: ["m", "n", "k", ...uintParams],
    preamble: `
      ${workgroup.emitDeclarations()}
      ${a.loadFunction}
      ${b.loadFunction}
      ${preamble}
      fn writeOutput(row: u32, vec4Index: u32, product: vec4f) {
        if (row >= params.m || 4u * vec4Index >= params.n) { return; }
        let i = row * (params.n / 4u) + vec4Index;
        let acc = ${biasUse === "add" ? "product + bias[vec4Index]" : "product"};
        ${epilogue}
      }`,
    body,
  };
  return definition.hasDropout ? withDropout(kernel) : kernel;
}

export const getGemmKernel = memoize(buildGemmKernel);
