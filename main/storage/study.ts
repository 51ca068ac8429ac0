import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { basename, join } from "node:path";
import type { Database } from "better-sqlite3";
import { UserError } from "../lib/errors.ts";
import { ensureDirectory, renameWithRetry } from "../lib/file-system.ts";
import { listAuditRows } from "./audit-log-file.ts";
import { tryAppendAuditEntry } from "./audit.ts";
import { openDatabase } from "./database.ts";
import { KEY_BYTES } from "./encryption.ts";
import { createKeyFile, decryptStudyKey, requirePassphrase, writeKeyFile } from "./key-file.ts";
import { recoverKeyRotation } from "./key-rotation.ts";
import { acquireExclusiveStudyLock, acquireSharedStudyLock } from "./locks.ts";
import {
  CREATION_FILES,
  isStudyDirectory,
  isUninitialized,
  KEY_FILE,
  PENDING_KEY_FILE,
  requireKeyFileIfUsed,
  requireLocalDisk,
  requireStudyDirectory,
} from "./study-directory.ts";

export type { Database };
export { queryCount } from "./database.ts";

function requireStudyName(directory: string): void {
  if (basename(directory).trim() !== ".triptych") return;
  throw new UserError("invalid_argument", "The study's name is empty. Give it one, such as site-2026.");
}

function requireUninitialized(directory: string): void {
  if (isStudyDirectory(directory))
    throw new UserError("already_exists", `There is already a study at ${directory}. Open it, or choose another name.`);
  requireKeyFileIfUsed(directory);
  if (!isUninitialized(directory)) {
    throw new UserError(
      "already_exists",
      `${directory} contains other files. Choose a new folder for the study, such as site-2026.triptych.`,
    );
  }
}

function removeCreationFiles(directory: string): void {
  for (const name of CREATION_FILES) rmSync(join(directory, name), { force: true });
}

/**
 * Creates the key file and the database, and returns the study key. The key file gets its final name last, so a kill or
 * a full disk leaves either a complete study or a directory that can be reused.
 */
function createStudyFiles(directory: string, passphrase: string): Buffer {
  // The first check keeps the lock file out of an unrelated directory. The second catches a concurrent creation.
  requireUninitialized(directory);
  using _lock = acquireExclusiveStudyLock(directory);
  requireUninitialized(directory);
  const key = randomBytes(KEY_BYTES);
  removeCreationFiles(directory);
  try {
    writeKeyFile(directory, createKeyFile(key, passphrase), PENDING_KEY_FILE);
    openDatabase({ directory, key }).close();
    renameWithRetry(join(directory, PENDING_KEY_FILE), join(directory, KEY_FILE));
  } catch (error) {
    removeCreationFiles(directory);
    throw error;
  }
  return key;
}

/** An open study: its directory, its decrypted key and a database connection. */
export class Study implements Disposable {
  readonly directory: string;
  readonly key: Buffer;
  readonly db: Database;
  readonly #sharedLock: Disposable;

  static create(directory: string, passphrase: string): Study {
    requirePassphrase(passphrase);
    requireStudyName(directory);
    ensureDirectory(directory, 0o700);
    requireLocalDisk(directory);
    const study = new Study(directory, createStudyFiles(directory, passphrase));
    tryAppendAuditEntry(study, "create", "The study was created.");
    return study;
  }

  /** `secret` is the passphrase or a recovery key. */
  static open(directory: string, secret: string): Study {
    requireStudyDirectory(directory, `There is no study at ${directory}. Check the path, or import notes first.`);
    requireLocalDisk(directory);
    recoverKeyRotation(directory);
    // Prevents a key rotation between decrypting the key and opening the database.
    using _lock = acquireSharedStudyLock(directory);
    return new Study(directory, decryptStudyKey(directory, secret));
  }

  /** Opens a study with its key. Workers use this, so they never receive the passphrase. */
  constructor(directory: string, key: Buffer) {
    this.directory = directory;
    this.key = key;
    this.#sharedLock = acquireSharedStudyLock(directory);
    try {
      this.db = openDatabase(this);
    } catch (error) {
      this.#sharedLock[Symbol.dispose]();
      throw error;
    }
    // Lets the audit export query the log file like a table.
    this.db.function("audit_log", () => JSON.stringify(listAuditRows(this)));
  }

  get name(): string {
    return basename(this.directory, ".triptych");
  }

  [Symbol.dispose](): void {
    this.db.close();
    this.#sharedLock[Symbol.dispose]();
  }
}
