import { open } from "node:fs/promises";
import type { WeightTensor } from "../safetensors.ts";

/** A metadata value. A bare number is written as uint32; the other numeric types need a wrapper. */
export type GgufValue =
  | string
  | number
  | boolean
  | { float32: number }
  | { uint16: number }
  | { int32: number }
  | string[]
  | Int32Array
  | Float32Array;

const GGUF_VERSION = 3;
const ALIGNMENT_BYTES = 32;
/** A Q8_0 block is a float16 scale followed by 32 int8 weights. */
const Q8_BLOCK_LENGTH = 32;
const Q8_SCALE_BYTES = 2;
const Q8_BLOCK_BYTES = Q8_SCALE_BYTES + Q8_BLOCK_LENGTH;
const MAX_INT8 = 127;

/** Values of `gguf_type` and of `ggml_type`. */
const VALUE_TYPES = { uint16: 2, uint32: 4, int32: 5, float32: 6, bool: 7, string: 8, array: 9 };
const TENSOR_TYPES = { F32: 0, Q8_0: 8 };

const toBytes = ({ buffer, byteOffset, byteLength }: ArrayBufferView) => new Uint8Array(buffer, byteOffset, byteLength);
const encodeUint32 = (value: number) => toBytes(Uint32Array.of(value));
const encodeUint64 = (value: number) => toBytes(BigUint64Array.of(BigInt(value)));
const encodeString = (value: string) => Buffer.concat([encodeUint64(Buffer.byteLength(value)), Buffer.from(value)]);

function createPadding(byteLength: number): Uint8Array {
  return new Uint8Array((ALIGNMENT_BYTES - (byteLength % ALIGNMENT_BYTES)) % ALIGNMENT_BYTES);
}

function encodeArray(elementType: number, length: number, elements: Uint8Array): Uint8Array[] {
  return [encodeUint32(VALUE_TYPES.array), encodeUint32(elementType), encodeUint64(length), elements];
}

/** Returns the value's type tag, followed by its data. */
function encodeValue(value: GgufValue): Uint8Array[] {
  if (typeof value === "string") return [encodeUint32(VALUE_TYPES.string), encodeString(value)];
  if (typeof value === "number") return [encodeUint32(VALUE_TYPES.uint32), encodeUint32(value)];
  if (typeof value === "boolean") return [encodeUint32(VALUE_TYPES.bool), Uint8Array.of(Number(value))];
  if ("float32" in value) return [encodeUint32(VALUE_TYPES.float32), toBytes(Float32Array.of(value.float32))];
  if ("uint16" in value) return [encodeUint32(VALUE_TYPES.uint16), toBytes(Uint16Array.of(value.uint16))];
  if ("int32" in value) return [encodeUint32(VALUE_TYPES.int32), toBytes(Int32Array.of(value.int32))];
  if (Array.isArray(value))
    return encodeArray(VALUE_TYPES.string, value.length, Buffer.concat(value.map(encodeString)));
  const elementType = value instanceof Int32Array ? VALUE_TYPES.int32 : VALUE_TYPES.float32;
  return encodeArray(elementType, value.length, toBytes(value));
}

function quantizeToQ8(values: Float32Array): Uint8Array {
  const blocks = new Int8Array((values.length / Q8_BLOCK_LENGTH) * Q8_BLOCK_BYTES);
  const view = new DataView(blocks.buffer);
  for (let start = 0, byteOffset = 0; start < values.length; start += Q8_BLOCK_LENGTH, byteOffset += Q8_BLOCK_BYTES) {
    let maxMagnitude = 0;
    for (let index = 0; index < Q8_BLOCK_LENGTH; index++)
      maxMagnitude = Math.max(maxMagnitude, Math.abs(values[start + index]!));
    view.setFloat16(byteOffset, maxMagnitude / MAX_INT8, true);
    for (let index = 0; index < Q8_BLOCK_LENGTH; index++)
      blocks[byteOffset + Q8_SCALE_BYTES + index] = Math.round((values[start + index]! * MAX_INT8) / maxMagnitude);
  }
  return new Uint8Array(blocks.buffer);
}

/** Writes a GGUF file. A matrix whose rows are whole Q8_0 blocks is quantized; any other tensor stays float32. */
export async function writeGguf(
  path: string,
  metadata: Record<string, GgufValue>,
  tensors: Map<string, WeightTensor>,
): Promise<void> {
  const metadataEntries = Object.entries(metadata);
  // The tensor descriptors follow the metadata without padding. Only the tensor data is aligned.
  const headerChunks = [
    Buffer.from("GGUF"),
    encodeUint32(GGUF_VERSION),
    encodeUint64(tensors.size),
    encodeUint64(metadataEntries.length),
    ...metadataEntries.flatMap(([key, value]) => [encodeString(key), ...encodeValue(value)]),
  ];
  const dataChunks: Uint8Array[] = [];
  let dataOffset = 0;
  for (const [name, { shape, values }] of tensors) {
    const isQuantized = shape.length === 2 && shape[1]! % Q8_BLOCK_LENGTH === 0;
    const data = isQuantized ? quantizeToQ8(values) : toBytes(values);
    const padding = createPadding(data.length);
    headerChunks.push(
      encodeString(name),
      encodeUint32(shape.length),
      ...shape.toReversed().map(encodeUint64),
      encodeUint32(isQuantized ? TENSOR_TYPES.Q8_0 : TENSOR_TYPES.F32),
      encodeUint64(dataOffset),
    );
    dataChunks.push(data, padding);
    dataOffset += data.length + padding.length;
  }
  const header = Buffer.concat(headerChunks);
  await using file = await open(path, "w");
  for (const chunk of [header, createPadding(header.length), ...dataChunks]) await file.writeFile(chunk);
}
