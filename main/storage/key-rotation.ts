// Re-encrypts a study under a new key. A complete copy is staged and verified, and one rename commits it. Before that
// rename the study is untouched. After it, any process can move the copy into place, without a key or free disk space.
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { copyAndSyncFile, removeWithRetry, renameWithRetry, syncToDisk } from "../lib/file-system.ts";
import { reencryptAuditLog } from "./audit-log-file.ts";
import { appendAuditEntry } from "./audit.ts";
import { openDatabase, rekeyDatabase, verifyDatabaseIntegrity } from "./database.ts";
import { EncryptedFileStore, type StudyCredentials, WEIGHTS_DIRECTORY } from "./encrypted-file-store.ts";
import { computeKeyFileChecksum, type KeyFile, readKeyFile, writeKeyFile } from "./key-file.ts";
import { acquireExclusiveStudyLock } from "./locks.ts";
import { DATABASE_FILE, JOURNAL_FILES, LOCK_FILES, requireDiskSpace, WAL_FILE } from "./study-directory.ts";
import { listEncryptedRootFiles, listStudyFiles, sumFileSizes } from "./study-files.ts";
import { reencryptTextFile } from "./text-file.ts";

const STAGING_DIRECTORY = "rekeyed.partial";
const COMMITTED_DIRECTORY = "rekeyed";

export interface KeyRotationPlan {
  newKeyHex: string;
  newKeyFile: KeyFile;
  /** The checksum of the key file that the plan is based on. The rotation fails if that file has changed since. */
  expectedKeyFileChecksum: string;
}

export interface KeyRotationRequest {
  directory: string;
  currentKeyHex: string;
  plan: KeyRotationPlan;
  /** The detail of the audit entry, which is committed together with the rotation. */
  auditDetail: string;
}

export interface KeyRotationResult {
  /** Weight files that could not be decrypted, and were therefore dropped. */
  droppedFileCount: number;
}

function copyStoreFiles(source: StudyCredentials, destination: StudyCredentials): KeyRotationResult {
  mkdirSync(join(destination.directory, WEIGHTS_DIRECTORY), { mode: 0o700 });
  const weightStore = new EncryptedFileStore(source);
  let droppedFileCount = 0;
  for (const name of weightStore.listFiles()) {
    if (weightStore.verifyIntegrity(name)) weightStore.copyTo(new EncryptedFileStore(destination), name);
    else droppedFileCount++;
  }
  const rootStore = new EncryptedFileStore(source, ".");
  for (const name of listEncryptedRootFiles(source)) rootStore.copyTo(new EncryptedFileStore(destination, "."), name);
  return { droppedFileCount };
}

/** Copies everything except the key file, and encrypts it under the destination's key. */
function stageReencryptedCopy(
  source: StudyCredentials,
  destination: StudyCredentials,
  auditDetail: string,
): KeyRotationResult {
  for (const name of [DATABASE_FILE, WAL_FILE]) {
    const sourcePath = join(source.directory, name);
    if (existsSync(sourcePath)) copyAndSyncFile(sourcePath, join(destination.directory, name));
  }
  rekeyDatabase({ directory: destination.directory, key: source.key }, destination.key);
  const result = copyStoreFiles(source, destination);
  reencryptAuditLog(source, destination);

  const db = openDatabase(destination);
  try {
    if (!verifyDatabaseIntegrity(db)) {
      const path = join(source.directory, DATABASE_FILE);
      throw new UserError("corrupt_data", `${path} is damaged. Restore the study from a backup.`);
    }
    reencryptTextFile(source.directory, db);
    appendAuditEntry({ ...destination, db }, "secret", auditDetail);
  } finally {
    db.close();
  }
  syncToDisk(join(destination.directory, DATABASE_FILE));
  return result;
}

/** Moves the committed copy's files over the study's. It is idempotent, so it can run again after a kill. */
function installCommittedCopy(directory: string): void {
  const committedDirectory = join(directory, COMMITTED_DIRECTORY);
  for (const name of readdirSync(committedDirectory)) {
    if (Object.values(LOCK_FILES).includes(name)) continue;
    // SQLite must never apply the old journal to the new database.
    if (name === DATABASE_FILE) for (const journalFile of JOURNAL_FILES) removeWithRetry(join(directory, journalFile));
    // A rename replaces a file, but not a directory.
    if (name === WEIGHTS_DIRECTORY) removeWithRetry(join(directory, name));
    renameWithRetry(join(committedDirectory, name), join(directory, name));
  }
  removeWithRetry(committedDirectory);
}

/** Whether a rotation was committed, but its files are not all in place yet. */
export function hasCommittedKeyRotation(directory: string): boolean {
  return existsSync(join(directory, COMMITTED_DIRECTORY));
}

/** The caller must hold the exclusive study lock. */
function resolveInterruptedRotation(directory: string): void {
  removeWithRetry(join(directory, STAGING_DIRECTORY));
  if (hasCommittedKeyRotation(directory)) installCommittedCopy(directory);
}

/** After a kill, completes a rotation that was committed, and discards one that was not. */
export function recoverKeyRotation(directory: string): void {
  if (!hasCommittedKeyRotation(directory) && !existsSync(join(directory, STAGING_DIRECTORY))) return;
  using _lock = acquireExclusiveStudyLock(directory);
  resolveInterruptedRotation(directory);
}

/** The study must be closed in every process, including this one. */
export function rotateStudyKey({ directory, currentKeyHex, plan, auditDetail }: KeyRotationRequest): KeyRotationResult {
  using _lock = acquireExclusiveStudyLock(directory);
  resolveInterruptedRotation(directory);
  if (computeKeyFileChecksum(readKeyFile(directory)) !== plan.expectedKeyFileChecksum)
    throw new UserError(
      "busy",
      "Another Triptych has just changed this study's passphrase or recovery key. Try again.",
    );
  const source = { directory, key: Buffer.from(currentKeyHex, "hex") };
  const staging = { directory: join(directory, STAGING_DIRECTORY), key: Buffer.from(plan.newKeyHex, "hex") };
  requireDiskSpace(directory, sumFileSizes(directory, listStudyFiles(source)), "re-encrypting the study");

  let result: KeyRotationResult;
  try {
    mkdirSync(staging.directory, { mode: 0o700 });
    result = stageReencryptedCopy(source, staging, auditDetail);
    writeKeyFile(staging.directory, plan.newKeyFile);
    syncToDisk(join(staging.directory, WEIGHTS_DIRECTORY));
    syncToDisk(staging.directory);
    renameWithRetry(staging.directory, join(directory, COMMITTED_DIRECTORY));
  } finally {
    removeWithRetry(staging.directory);
  }
  syncToDisk(directory);
  installCommittedCopy(directory);
  return result;
}
