// The append-only file of note texts beside the database. Notes are nine tenths of a study, and SQLCipher, which computes
// an HMAC of every page in software and writes it twice, is ten times slower on them than AES-GCM. Each text is encrypted
// under its own key, which only its row of `body` holds, so deleting the row makes the bytes in the file unreadable.
import { randomFillSync } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Database } from "better-sqlite3";
import { getErrorCode, UserError } from "../lib/errors.ts";
import { syncToDisk } from "../lib/file-system.ts";
import { encrypt, tryDecrypt } from "./encryption.ts";
import { getFileSize, TEXTS_FILE } from "./study-directory.ts";
import {
  createTextRowUpdater,
  getCommittedTextFileLength,
  iterateTextRowsOfLength,
  setCommittedTextFileLength,
  type StoredTextRow,
} from "./text-file-repository.ts";

// A pointer replaces the text in `body.packed`. It is a tag byte that no encoded text starts with, the ciphertext's
// file offset (6 bytes) and length (4 bytes), both little-endian, and its key (32 bytes).
const POINTER_TAG = 0;
const POINTER_FIELD_START = { fileOffset: 1, length: 7, key: 11 };
const FILE_OFFSET_BYTES = 6;
const POINTER_BYTES = 43;

/** A shorter text is cheaper to read from its row than from the file. */
const MIN_EXTERNAL_TEXT_BYTES = 1024;
const BACKGROUND_FLUSH_INTERVAL_BYTES = 2 ** 24;

function getTextFilePath(db: Database): string {
  return join(dirname(db.name), TEXTS_FILE);
}

function isPointer(stored: Buffer): boolean {
  return stored[0] === POINTER_TAG;
}

function createDamagedFileError(path: string): UserError {
  return new UserError(
    "corrupt_data",
    `${path}, which holds the notes, is damaged or missing. Import the original files again, or restore the study from a backup.`,
  );
}

/** Returns a pointer that has only its key set, followed by the ciphertext. */
function encryptText(encodedText: Uint8Array): Buffer {
  const pointer = randomFillSync(Buffer.alloc(POINTER_BYTES), POINTER_FIELD_START.key);
  return Buffer.concat([pointer, encrypt(pointer.subarray(POINTER_FIELD_START.key), encodedText)]);
}

/** Returns a record for `TextFileWriter.append`, or undefined if the text should stay in its row. Runs on any thread. */
export function encryptIfLong(encodedText: Uint8Array): Buffer | undefined {
  return encodedText.length < MIN_EXTERNAL_TEXT_BYTES ? undefined : encryptText(encodedText);
}

/** Returns the encoded text, or undefined if the file is missing or the ciphertext is damaged. */
function tryReadText(path: string, pointer: Buffer): Buffer | undefined {
  const encrypted = Buffer.allocUnsafe(pointer.readUInt32LE(POINTER_FIELD_START.length));
  const fileOffset = pointer.readUIntLE(POINTER_FIELD_START.fileOffset, FILE_OFFSET_BYTES);
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return undefined;
    throw error;
  }
  try {
    const bytesRead = readSync(fd, encrypted, 0, encrypted.length, fileOffset);
    return tryDecrypt(pointer.subarray(POINTER_FIELD_START.key), encrypted.subarray(0, bytesRead));
  } finally {
    closeSync(fd);
  }
}

function readText(path: string, pointer: Buffer): Buffer {
  const encodedText = tryReadText(path, pointer);
  if (!encodedText) throw createDamagedFileError(path);
  return encodedText;
}

/** Returns the encoded text for a value of `body.packed`, which is either that text or a pointer to it. */
export function readEncodedText(db: Database, stored: Buffer): Buffer {
  return isPointer(stored) ? readText(getTextFilePath(db), stored) : stored;
}

function iteratePointerRows(db: Database): IteratorObject<StoredTextRow> {
  return iterateTextRowsOfLength(db, POINTER_BYTES).filter(({ stored }) => isPointer(stored));
}

/** Whether every text that the database points to can be decrypted. */
export function verifyTextFileIntegrity(db: Database): boolean {
  const path = getTextFilePath(db);
  return iteratePointerRows(db).every(({ stored }) => tryReadText(path, stored) !== undefined);
}

/**
 * Appends texts to the file. The caller must be the study's only writer. The texts are durable once `finish` has run and
 * the transaction has committed. Uncommitted bytes are truncated on disposal or, after a kill, by the next writer.
 */
export class TextFileWriter implements Disposable {
  /** The number of damaged texts that `repairIfDamaged` has replaced. */
  repairedCount = 0;
  readonly #db: Database;
  /** The size of the file before the first append, which a rollback restores. */
  readonly #initialSize: number;
  /** Whether the file was missing or shorter than its committed length. */
  readonly #wasTruncated: boolean;
  /** Opened by the first append. */
  #fd: number | undefined;
  #endOffset: number;
  /** The end offset at which to start the next background flush; Infinity while one is running. */
  #nextFlushOffset: number;

  constructor(db: Database) {
    this.#db = db;
    this.#endOffset = getCommittedTextFileLength(db);
    this.#initialSize = db.memory ? 0 : getFileSize(getTextFilePath(db));
    this.#wasTruncated = this.#initialSize < this.#endOffset;
    this.#nextFlushOffset = this.#endOffset + BACKGROUND_FLUSH_INTERVAL_BYTES;
  }

  /** Takes a record from `encryptIfLong`, or an encoded text that stays in its row. Returns the value for `body.packed`. */
  append(record: Buffer): Buffer {
    if (!isPointer(record)) return record;
    const pointer = record.subarray(0, POINTER_BYTES);
    const encrypted = record.subarray(POINTER_BYTES);
    pointer.writeUIntLE(this.#endOffset, POINTER_FIELD_START.fileOffset, FILE_OFFSET_BYTES);
    pointer.writeUInt32LE(encrypted.length, POINTER_FIELD_START.length);
    this.#fd ??= openSync(getTextFilePath(this.#db), constants.O_RDWR | constants.O_CREAT, 0o600);
    let bytesWritten = 0;
    while (bytesWritten < encrypted.length)
      bytesWritten += writeSync(this.#fd, encrypted, bytesWritten, undefined, this.#endOffset + bytesWritten);
    this.#endOffset += encrypted.length;
    return pointer;
  }

  /** Stores `record` again if `row`, which has the same text, points to bytes that cannot be decrypted. */
  repairIfDamaged({ bodyId, stored }: StoredTextRow, record: Buffer): void {
    if (!isPointer(stored) || tryReadText(getTextFilePath(this.#db), stored)) return;
    createTextRowUpdater(this.#db)({ bodyId, stored: this.append(record) });
    this.repairedCount++;
  }

  /** Starts a flush if enough has been appended, so that `finish` has little left to wait for. It never rejects. */
  async flushInBackground(): Promise<void> {
    if (this.#endOffset < this.#nextFlushOffset) return;
    const nextFlushOffset = this.#endOffset + BACKGROUND_FLUSH_INTERVAL_BYTES;
    this.#nextFlushOffset = Infinity;
    try {
      // The kernel reports a write error once for each descriptor, so this must not use the one that `finish` syncs.
      await using file = await open(getTextFilePath(this.#db), "r+");
      await file.datasync();
      this.#nextFlushOffset = nextFlushOffset;
    } catch {
      // `finish` reports the same error.
    }
  }

  /** Call this inside the transaction, so that no row becomes durable before its text. */
  finish(): void {
    if (this.#fd === undefined) return;
    // New notes alone would hide the damage.
    if (this.#wasTruncated && this.repairedCount === 0) throw createDamagedFileError(getTextFilePath(this.#db));
    fsyncSync(this.#fd);
    syncToDisk(dirname(this.#db.name));
    setCommittedTextFileLength(this.#db, this.#endOffset);
  }

  /** Must run after the transaction has committed or rolled back. */
  [Symbol.dispose](): void {
    if (this.#fd === undefined) return;
    try {
      const committedLength = getCommittedTextFileLength(this.#db);
      ftruncateSync(
        this.#fd,
        committedLength < this.#endOffset ? Math.min(committedLength, this.#initialSize) : committedLength,
      );
    } finally {
      closeSync(this.#fd);
    }
  }
}

/** Writes a text file for `databaseCopy` from the one in `sourceDirectory`, with new keys and without deleted texts. */
export function reencryptTextFile(sourceDirectory: string, databaseCopy: Database): void {
  const sourcePath = join(sourceDirectory, TEXTS_FILE);
  const updateRow = createTextRowUpdater(databaseCopy);
  setCommittedTextFileLength(databaseCopy, 0);
  // The new file must replace the old one even if no text remains.
  if (existsSync(sourcePath)) writeFileSync(getTextFilePath(databaseCopy), "", { mode: 0o600 });
  using writer = new TextFileWriter(databaseCopy);
  databaseCopy.transaction(() => {
    for (const { bodyId, stored } of iteratePointerRows(databaseCopy))
      updateRow({ bodyId, stored: writer.append(encryptText(readText(sourcePath, stored))) });
    writer.finish();
  })();
}
