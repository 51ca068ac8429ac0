import { open } from "node:fs/promises";
import { z } from "zod";
import { UserError } from "../lib/errors.ts";

export interface WeightTensor {
  shape: number[];
  /** In row-major order. */
  values: Float32Array;
}

const SafetensorsEntry = z.object({
  dtype: z.string(),
  shape: z.array(z.int()),
  data_offsets: z.tuple([z.int(), z.int()]),
});
/** The file starts with the header's length, as a uint64. */
const LENGTH_PREFIX_BYTES = 8;
/** The limit in the safetensors specification. */
const MAX_HEADER_BYTES = 100_000_000;

/** Conversions to float32, by dtype. */
export const FLOAT_DECODERS = {
  F32: (bytes: ArrayBuffer) => new Float32Array(bytes),
  F16: (bytes: ArrayBuffer) => new Float32Array(new Float16Array(bytes)),
  // bfloat16 is the upper 16 bits of a float32.
  BF16: (bytes: ArrayBuffer) =>
    new Float32Array(new Uint32Array(new Uint16Array(bytes)).map((bits) => bits << 16).buffer),
};

/** Returns the file's floating-point tensors, as float32. */
export async function readSafetensors(path: string): Promise<Map<string, WeightTensor>> {
  await using file = await open(path);
  const { size } = await file.stat();
  const readRange = async (startOffset: number, endOffset: number) => {
    if (endOffset > size) throw new RangeError(`Offset ${endOffset} is beyond the file's ${size} bytes.`);
    const bytes = new Uint8Array(endOffset - startOffset);
    await file.read(bytes, 0, bytes.length, startOffset);
    return bytes.buffer;
  };
  try {
    const headerBytes = Number(new DataView(await readRange(0, LENGTH_PREFIX_BYTES)).getBigUint64(0, true));
    const dataOffset = LENGTH_PREFIX_BYTES + Math.min(MAX_HEADER_BYTES, headerBytes);
    const headerJson = new TextDecoder().decode(await readRange(LENGTH_PREFIX_BYTES, dataOffset));
    const header = z.record(z.string(), z.unknown()).parse(JSON.parse(headerJson));
    // All reads are queued at once, so they continue while the main thread is busy.
    const pendingReads = Object.entries(header).map(async ([name, entry]): Promise<[string, WeightTensor][]> => {
      if (name === "__metadata__") return [];
      const { dtype, shape, data_offsets } = SafetensorsEntry.parse(entry);
      if (dtype !== "F32" && dtype !== "F16" && dtype !== "BF16") return [];
      const bytes = await readRange(dataOffset + data_offsets[0], dataOffset + data_offsets[1]);
      return [[name, { shape, values: FLOAT_DECODERS[dtype](bytes) }]];
    });
    return new Map((await Promise.all(pendingReads)).flat());
  } catch {
    throw new UserError("invalid_input", `${path} is damaged, or is not a safetensors file. Copy the model again.`);
  }
}
