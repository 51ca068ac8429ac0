// Detects a file's text encoding, and decodes it strictly: invalid bytes reject the file instead of becoming replacement characters.
import iconv from "iconv-lite";
import { chardet } from "jschardet";
import { RecordRejectedError } from "../import-issue.ts";
import type { SourceFile } from "../sources/source-files.ts";
import type { TableReadOptions } from "./source-table.ts";

/** Decodes the next bytes of a stream. Without `bytes`, it ends the stream. */
type StreamDecoder = (bytes?: Uint8Array) => string;

const UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be"];
/** Omits Latin-1, because files that declare it are really in Windows-1252. */
const ENCODING_DECLARATION =
  /<(?:\?xml|meta)\s[^<>]*(?:encoding|charset)\s*=\s*["']?(iso-8859-(?:[2-9]|1[013-6])|(?:windows-|cp)(?:125[0-8]|874)|(?:ibm|cp)(?:437|85[025]|866)|koi8-[ru]|macintosh|tis-620)\b/i;
const DECLARATION_SEARCH_BYTES = 4096;
/** The encoding and the header are both detected from the first chunk. */
const FIRST_CHUNK_BYTES = 2 ** 20;
/** Together with an unfinished row, this stays below 128 KB, from which V8 maps new memory for each string. */
const LATER_CHUNK_BYTES = 2 ** 15;

/** Without `encoding`, detects from `sample` whether the text is in Unicode or in `singleByteEncoding`. */
function createDecoder(
  sample: Uint8Array,
  encoding: string | undefined,
  singleByteEncoding = "windows-1252",
): StreamDecoder {
  const includeEncodings = [...UNICODE_ENCODINGS, singleByteEncoding];
  const encodingName = encoding ?? chardet.detect(sample, { includeEncodings, maxBytes: sample.length || 1 }).encoding;
  if (encodingName === null) {
    throw new RecordRejectedError(
      "unreadable file",
      "The file holds binary data, not text. If it has compressed Cerner blobs, ask for them decompressed.",
    );
  }
  // An ASCII sample does not show that the rest is ASCII.
  const decoder = iconv.getDecoder(encodingName === "ascii" ? "utf-8" : encodingName, { fatal: true });
  return (bytes) => {
    try {
      return (bytes ? decoder.write(bytes) : decoder.end()) ?? "";
    } catch {
      throw new RecordRejectedError(
        "unreadable file",
        "The file mixes or hides its text encoding. Save it as UTF-8, or choose its text encoding in the preview (--encoding windows-1252).",
      );
    }
  };
}

export function decodeBytes(bytes: Uint8Array, encoding: string | undefined, singleByteEncoding?: string): string {
  const decode = createDecoder(bytes, encoding, singleByteEncoding);
  return decode(bytes) + decode();
}

/** Decodes XML or HTML, which can declare its own single-byte encoding. */
export function decodeMarkup(bytes: Buffer, encoding: string | undefined): string {
  const declaredEncoding = ENCODING_DECLARATION.exec(bytes.toString("latin1", 0, DECLARATION_SEARCH_BYTES))?.[1];
  return decodeBytes(bytes, encoding, declaredEncoding);
}

/** Yields the file's text in at least one chunk. */
export async function* readTextChunks(
  source: SourceFile,
  { encoding, onRead }: TableReadOptions,
): AsyncGenerator<string, void> {
  let decode: StreamDecoder | undefined;
  let buffers: Buffer[] = [];
  let bufferedBytes = 0;
  const decodeBuffered = (isLastChunk: boolean) => {
    const bytes = buffers.length === 1 ? buffers[0]! : Buffer.concat(buffers);
    buffers = [];
    bufferedBytes = 0;
    decode ??= createDecoder(bytes, encoding);
    return isLastChunk ? decode(bytes) + decode() : decode(bytes);
  };
  for await (const chunk of source.readChunks(onRead)) {
    for (let offset = 0; offset < chunk.length; offset += LATER_CHUNK_BYTES) {
      const slice = chunk.subarray(offset, offset + LATER_CHUNK_BYTES);
      buffers.push(slice);
      bufferedBytes += slice.length;
      if (bufferedBytes >= (decode ? LATER_CHUNK_BYTES : FIRST_CHUNK_BYTES)) yield decodeBuffered(false);
    }
  }
  yield decodeBuffered(true);
}
