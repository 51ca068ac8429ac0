import { closeSync, type Dirent, existsSync, fstatSync, openSync, readdirSync, readSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { ensureDirectory, removeWithRetry, writeFileAtomic } from "../lib/file-system.ts";
import type { Serializer } from "../lib/serializer.ts";
import { encrypt, tryDecrypt } from "./encryption.ts";
import { encryptedFileHeaderSerializer } from "./storage-serializers.ts";

/** The content of one encrypted file. All of it counts as patient data. */
export interface FileContent {
  /** Any JSON value. */
  values: unknown;
  arrays: Map<string, Float32Array>;
  /** Whether the arrays are rounded to float16 on disk. */
  isFloat16?: boolean;
}

/** Also accepts float16 arrays, which are written without conversion. */
export type WritableFileContent = FileContent | { values: unknown; arrays: Map<string, Float16Array>; isFloat16: true };

/** A study's directory and its decrypted key. */
export interface StudyCredentials {
  directory: string;
  key: Buffer;
}

export interface EncryptedFileHeader {
  values: unknown;
  /** One record follows the header for each name, in this order. */
  arrayNames: string[];
  isFloat16: boolean;
}

export const WEIGHTS_DIRECTORY = "weights";
/** In the study directory itself. */
export const PENDING_JOBS_FILE = "plan";
/** In the study directory itself. */
export const DRAFT_SETTINGS_FILE = "choices";

const LENGTH_PREFIX_BYTES = 4;

function decodeHeader(record: Buffer): EncryptedFileHeader {
  return encryptedFileHeaderSerializer.deserialize(JSON.parse(record.toString()));
}

/** Yields the plaintext records: a JSON header, and then one record for each array. */
export function* encodeRecords({ values, arrays, isFloat16 = false }: WritableFileContent): Generator<ArrayBufferView> {
  const header = encryptedFileHeaderSerializer.serialize({ values, arrayNames: [...arrays.keys()], isFloat16 });
  yield Buffer.from(JSON.stringify(header));
  for (const array of arrays.values())
    yield isFloat16 && array instanceof Float32Array ? new Float16Array(array) : array;
}

/** Reverses `encodeRecords`. It consumes the records of one FileContent, and leaves any that follow. */
export function decodeRecords(records: Iterator<Buffer>): FileContent {
  function takeRecord(): Buffer {
    const next = records.next();
    if (next.done) throw new RangeError("`records` ended before the header and all of its arrays were read.");
    return next.value;
  }
  const { values, arrayNames, isFloat16 } = decodeHeader(takeRecord());
  const arrays = new Map<string, Float32Array>();
  for (const name of arrayNames) {
    // The copy gives the array an aligned buffer of its own.
    const { buffer } = new Uint8Array(takeRecord());
    arrays.set(name, isFloat16 ? new Float32Array(new Float16Array(buffer)) : new Float32Array(buffer));
  }
  return { values, isFloat16, arrays };
}

/** Binds a record to its file and position, so that a renamed file or a moved record fails to decrypt. */
function formatAssociatedData(fileName: string, recordIndex: number): string {
  return `${fileName}/${recordIndex}`;
}

/** A directory of encrypted files in a study. Each file is a sequence of length-prefixed AES-GCM records. */
export class EncryptedFileStore {
  readonly #directory: string;
  readonly #key: Buffer;

  /** Pass "." as `subdirectory` for the files beside the database. */
  constructor({ directory, key }: StudyCredentials, subdirectory = WEIGHTS_DIRECTORY) {
    this.#directory = join(directory, subdirectory);
    this.#key = key;
  }

  has(name: string): boolean {
    return existsSync(join(this.#directory, name));
  }

  /** Omits the partial files that an interrupted write has left. */
  listFiles(): string[] {
    return this.#listEntries()
      .filter((entry) => !entry.isDirectory() && !entry.name.endsWith(".partial"))
      .map((entry) => entry.name);
  }

  /** Whether the file exists, is complete, is unmodified and was written under this name. It holds only one record in memory at a time. */
  verifyIntegrity(name: string): boolean {
    try {
      for (const _record of this.#readRecords(name));
      return true;
    } catch (error) {
      if (error instanceof UserError) return false;
      throw error;
    }
  }

  /** Throws if the file is missing or damaged. */
  read(name: string): FileContent {
    const records = this.#readRecords(name);
    const content = decodeRecords(records);
    // Finishing the generator checks for trailing bytes and closes the file.
    records.next();
    return content;
  }

  /** Returns undefined if the file is missing. Throws `corrupt_data` if it cannot be decrypted, or fails the schema. */
  readValue<T>(name: string, serializer: Serializer<T>): T | undefined {
    return this.has(name) ? serializer.deserialize(this.read(name).values) : undefined;
  }

  writeValue<T>(name: string, serializer: Serializer<T>, value: T): void {
    this.write(name, { values: serializer.serialize(value), arrays: new Map() });
  }

  /**
   * Like `readValue`, for a file whose loss destroys no finished work, so that the error can advise deleting it.
   * `description` is a plural noun phrase for the file's content.
   */
  readDiscardableValue<T>(name: string, serializer: Serializer<T>, description: string): T | undefined {
    try {
      return this.readValue(name, serializer);
    } catch (error) {
      if (!(error instanceof UserError) || error.errorCode !== "corrupt_data") throw error;
      const cause = this.verifyIntegrity(name)
        ? "its content has an unexpected format"
        : "it cannot be decrypted, so it is damaged, or is from another study or an earlier passphrase";
      throw new UserError(
        "corrupt_data",
        `The ${description} in ${join(this.#directory, name)} cannot be read: ${cause}. Delete that file to discard them; finished work is kept.`,
      );
    }
  }

  /** Replaces the file atomically. */
  write(name: string, content: WritableFileContent): void {
    this.#writeRecords(name, encodeRecords(content));
  }

  /** Copies the file, and re-encrypts it under the key of `destination`. */
  copyTo(destination: EncryptedFileStore, name: string): void {
    destination.#writeRecords(name, this.#readRecords(name));
  }

  remove(name: string): void {
    removeWithRetry(join(this.#directory, name));
  }

  removeAllExcept(retainedNames: Set<string>): void {
    for (const { name } of this.#listEntries()) if (!retainedNames.has(name)) this.remove(name);
  }

  #listEntries(): Dirent[] {
    return existsSync(this.#directory) ? readdirSync(this.#directory, { withFileTypes: true }) : [];
  }

  #writeRecords(name: string, records: Iterable<ArrayBufferView>): void {
    ensureDirectory(this.#directory, 0o700);
    const chunks = Iterator.from(records).flatMap(({ buffer, byteOffset, byteLength }, recordIndex) => {
      const plaintext = new Uint8Array(buffer, byteOffset, byteLength);
      const encrypted = encrypt(this.#key, plaintext, formatAssociatedData(name, recordIndex));
      return [Uint32Array.of(encrypted.length), encrypted];
    });
    writeFileAtomic(join(this.#directory, name), chunks, 0o600);
  }

  *#readRecords(name: string): Generator<Buffer> {
    const path = join(this.#directory, name);
    if (!this.has(name)) throw new UserError("not_found", `${path} is missing. Train again.`);
    const createDamagedFileError = () =>
      new UserError("corrupt_data", `${path} is damaged. Train again, or restore the study from a backup.`);
    const fd = openSync(path, "r");
    let remainingBytes = fstatSync(fd).size;
    const readBytes = (byteCount: number) => {
      if (byteCount > remainingBytes) throw createDamagedFileError();
      remainingBytes -= byteCount;
      const bytes = Buffer.alloc(byteCount);
      readSync(fd, bytes);
      return bytes;
    };
    const readRecord = () => readBytes(readBytes(LENGTH_PREFIX_BYTES).readUInt32LE());
    try {
      const encryptedHeader = readRecord();
      const boundHeader = tryDecrypt(this.#key, encryptedHeader, formatAssociatedData(name, 0));
      // Files from before study format 8 have no associated data.
      const header = boundHeader ?? tryDecrypt(this.#key, encryptedHeader);
      if (!header) throw createDamagedFileError();
      yield header;
      for (const arrayIndex of decodeHeader(header).arrayNames.keys()) {
        const array = tryDecrypt(this.#key, readRecord(), boundHeader && formatAssociatedData(name, arrayIndex + 1));
        if (!array) throw createDamagedFileError();
        yield array;
      }
      if (remainingBytes > 0) throw createDamagedFileError();
    } finally {
      closeSync(fd);
    }
  }
}
