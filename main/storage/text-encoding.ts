// The stored encoding of a text: a tag byte, and then UTF-8. Compression would halve a note's size, but would take a third
// of an import's time and slow every later step. Format 1 stored zstd frames, which never start with the tag.
import { zstdDecompressSync } from "node:zlib";

const UTF8_TAG = 1;
const MAX_BYTES_PER_CODE_UNIT = 3;
/** In UTF-16 code units. */
const SCRATCH_CAPACITY = 2 ** 16;

function allocateBuffer(codeUnitCount: number): Buffer {
  return Buffer.allocUnsafe(1 + MAX_BYTES_PER_CODE_UNIT * codeUnitCount);
}

const scratchBuffer = allocateBuffer(SCRATCH_CAPACITY);

/** The result may be a view of a shared buffer, which the next call overwrites. `utf8` is `encoded` without the tag. */
export function encodeText(text: string): { encoded: Buffer; utf8: Buffer } {
  // Writing into a worst-case buffer takes half the time of measuring the text first.
  const buffer = text.length > SCRATCH_CAPACITY ? allocateBuffer(text.length) : scratchBuffer;
  buffer[0] = UTF8_TAG;
  const encoded = buffer.subarray(0, 1 + buffer.write(text, 1));
  return { encoded, utf8: encoded.subarray(1) };
}

export function decodeText(encoded: Uint8Array): string {
  if (encoded[0] !== UTF8_TAG) return zstdDecompressSync(encoded).toString();
  return Buffer.from(encoded.buffer, encoded.byteOffset + 1, encoded.length - 1).toString();
}
