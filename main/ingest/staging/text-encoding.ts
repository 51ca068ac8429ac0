// Encodes, hashes and encrypts note texts for storage, on the calling thread or on a dedicated one.
import { hash } from "node:crypto";
import { on } from "node:events";
import { extname, join } from "node:path";
import { Worker } from "node:worker_threads";
import { encodeText } from "../../storage/text-encoding.ts";
import { encryptIfLong } from "../../storage/text-file.ts";

export interface PreparedText {
  /** SHA-256 of the text's UTF-8 bytes. */
  hash: Buffer;
  /** The input of `TextFileWriter.append`: the encoded text, encrypted if it goes to the text file. */
  record: Buffer;
}

/** Prepared texts in one buffer, which can be transferred between threads without a copy. */
interface PreparedTextBatch {
  /** Each text's hash, and then its record. */
  bytes: Uint8Array<ArrayBuffer>;
  recordLengths: number[];
}

const HASH_BYTES = 32;

/** With `usesTextFile`, a long text is encrypted for the study's text file. Any other text is stored in its row. */
export function prepareText(text: string, usesTextFile = false): PreparedText {
  const { encoded, utf8 } = encodeText(text);
  // `encodeText` reuses its buffer, so the record must be a copy.
  return {
    hash: hash("sha256", utf8, "buffer"),
    record: (usesTextFile && encryptIfLong(encoded)) || Buffer.from(encoded),
  };
}

export function packBatch(texts: PreparedText[]): PreparedTextBatch {
  const recordLengths = texts.map(({ record }) => record.length);
  const bytes = Buffer.allocUnsafeSlow(recordLengths.reduce((sum, length) => sum + HASH_BYTES + length, 0));
  let offset = 0;
  for (const text of texts) {
    offset += text.hash.copy(bytes, offset);
    offset += text.record.copy(bytes, offset);
  }
  return { bytes, recordLengths };
}

function unpackBatch({ bytes, recordLengths }: PreparedTextBatch): PreparedText[] {
  let offset = 0;
  const takeBytes = (length: number) => {
    const view = Buffer.from(bytes.buffer, offset, length);
    offset += length;
    return view;
  };
  return recordLengths.map((recordLength) => ({ hash: takeBytes(HASH_BYTES), record: takeBytes(recordLength) }));
}

/**
 * Prepares batches on another core, while the calling thread parses later rows and stores earlier ones.
 *
 * It does not use ThreadPool, with which the import benchmark needs more CPU time and memory. A dedicated worker has a small
 * young generation, transfers its results without a copy, and starts its next batch without waiting for the calling thread.
 */
export class TextPreparationThread implements Disposable {
  readonly #worker: Worker;
  readonly #messages;

  constructor(usesTextFile: boolean) {
    this.#worker = new Worker(join(import.meta.dirname, `text-encoding-worker${extname(import.meta.filename)}`), {
      workerData: usesTextFile,
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    this.#messages = on(this.#worker, "message", { close: ["exit"] });
  }

  submit(texts: string[]): void {
    this.#worker.postMessage(texts);
  }

  /** Returns the oldest submitted batch that has not been received. */
  async receive(): Promise<PreparedText[]> {
    const [batch] = (await this.#messages.next()).value as [PreparedTextBatch];
    return unpackBatch(batch);
  }

  [Symbol.dispose](): void {
    void this.#worker.terminate();
  }
}
