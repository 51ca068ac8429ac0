// A backup is a complete study directory, encrypted under the study's key. Backup and restore are the same verified copy.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { listRequiredStateFiles } from "../classify/run-repository.ts";
import { formatError, UserError } from "../lib/errors.ts";
import { copyAndSyncFile, ensureDirectory, removeWithRetry, renameWithRetry, syncToDisk } from "../lib/file-system.ts";
import { formatCount } from "../lib/format.ts";
import { type AuditLogViolation, verifyAuditLog } from "../storage/audit-verification.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { truncateWriteAheadLog, verifyDatabaseIntegrity } from "../storage/database.ts";
import { EncryptedFileStore, type StudyCredentials, WEIGHTS_DIRECTORY } from "../storage/encrypted-file-store.ts";
import { decryptStudyKey, verifyKeyFile } from "../storage/key-file.ts";
import { hasCommittedKeyRotation, recoverKeyRotation } from "../storage/key-rotation.ts";
import {
  DATABASE_FILE,
  getFileSize,
  KEY_FILE,
  requireDiskSpace,
  requireLocalDisk,
  requireStudyDirectory,
  TEXTS_FILE,
} from "../storage/study-directory.ts";
import { listStudyFiles, sumFileSizes } from "../storage/study-files.ts";
import { Study } from "../storage/study.ts";
import { verifyTextFileIntegrity } from "../storage/text-file.ts";
import { getPartialCopyPath, markBackupInProgress, removeAbandonedCopies } from "./partial-copies.ts";

export interface StudyCopyResult {
  directory: string;
  /** These do not fail the copy: a broken hash chain cannot be repaired, so it would prevent every later backup. */
  auditLogViolations: AuditLogViolation[];
}

export interface RestoreRequest {
  backupDirectory: string;
  /** Must not exist. */
  studyDirectory: string;
  passphrase: string;
}

interface CopyOperation {
  /** The action of the entry that is added to the copy's audit log. */
  auditAction: string;
  formatAuditDetail(sourceDirectory: string): string;
  /** What the user can do about each kind of damage in the source. */
  remediations: Record<"database" | "weights" | "keyFile", string>;
}

const BACKUP: CopyOperation = {
  auditAction: "backup",
  formatAuditDetail: (sourceDirectory) => `This is a backup of ${sourceDirectory}.`,
  remediations: {
    database: "No backup was made. Restore the study from an earlier backup.",
    weights:
      "No backup was made. Train again to rebuild those models, delete any frozen model that no longer scores, and then back up.",
    keyFile: "No backup was made. Change the passphrase, which rewrites that file, and then back up.",
  },
};

const RESTORE: CopyOperation = {
  auditAction: "restore",
  formatAuditDetail: (sourceDirectory) => `Restored from ${sourceDirectory}.`,
  remediations: {
    database: "Use an earlier backup.",
    weights:
      "Use an earlier backup. If there is none, copy this folder manually, open the copy as a study, and train again.",
    keyFile:
      "Use an earlier backup. If there is none, copy this folder manually, open the copy as a study, and change its passphrase.",
  },
};

/** Reads the key file, every database page, every note and every required weight file. Throws if any is damaged. */
function requireIntactCopy(copy: Study, sourceDirectory: string, { remediations }: CopyOperation): void {
  const createError = (fileName: string, problem: string, remediation: string) =>
    new UserError("corrupt_data", `${join(sourceDirectory, fileName)} is ${problem}. ${remediation}`);
  if (!verifyKeyFile(copy.directory, copy.key)) throw createError(KEY_FILE, "damaged", remediations.keyFile);
  if (!verifyDatabaseIntegrity(copy.db)) throw createError(DATABASE_FILE, "damaged", remediations.database);
  if (!verifyTextFileIntegrity(copy.db)) throw createError(TEXTS_FILE, "damaged or missing", remediations.database);

  const weightStore = new EncryptedFileStore(copy);
  const requiredFiles = [...listRequiredStateFiles(copy.db)];
  const damagedCount = requiredFiles.filter((name) => !weightStore.verifyIntegrity(name)).length;
  if (damagedCount === 0) return;
  throw new UserError(
    "corrupt_data",
    `In ${join(sourceDirectory, WEIGHTS_DIRECTORY)}, ${damagedCount} of the ${formatCount(requiredFiles.length, "file")} ` +
      `that the models need ${damagedCount === 1 ? "is" : "are"} damaged or missing. ${remediations.weights}`,
  );
}

/** Copies under a temporary name, and renames the copy to `destination` only after it has been verified. */
function copyStudy(source: StudyCredentials, destination: string, operation: CopyOperation): StudyCopyResult {
  if (existsSync(destination)) {
    throw new UserError(
      "already_exists",
      `${destination} already exists, and is never overwritten. Choose another location.`,
    );
  }
  const parentDirectory = dirname(destination);
  removeAbandonedCopies(parentDirectory);
  const relativePaths = listStudyFiles(source);
  requireDiskSpace(parentDirectory, sumFileSizes(source.directory, relativePaths), "the copy");
  const partialDirectory = getPartialCopyPath(destination);
  removeWithRetry(partialDirectory);

  let auditLogViolations: AuditLogViolation[];
  try {
    ensureDirectory(join(partialDirectory, WEIGHTS_DIRECTORY), 0o700);
    for (const path of relativePaths) copyAndSyncFile(join(source.directory, path), join(partialDirectory, path));
    using copy = new Study(partialDirectory, source.key);
    requireIntactCopy(copy, source.directory, operation);
    const verification = verifyAuditLog(copy);
    auditLogViolations = verification.isIntact ? [] : verification.violations;
    appendAuditEntry(copy, operation.auditAction, operation.formatAuditDetail(source.directory));
  } catch (error) {
    removeWithRetry(partialDirectory);
    if (!(error instanceof UserError)) throw error;
    // Errors from opening the copy contain its temporary path, which means nothing to the user.
    throw new UserError(error.errorCode, error.message.replaceAll(partialDirectory, source.directory));
  }

  try {
    renameWithRetry(partialDirectory, destination);
  } catch (error) {
    throw new UserError(
      "system_error",
      `The copy is complete and verified, but could not be renamed. Rename ${partialDirectory} to ${destination} ` +
        `manually. ${formatError(error)}`,
    );
  }
  for (const directory of [join(destination, WEIGHTS_DIRECTORY), destination, parentDirectory]) syncToDisk(directory);
  return { directory: destination, auditLogViolations };
}

/** Creates a timestamped backup in `parentDirectory`. The caller must hold the job lock. */
export function createBackup(study: Study, parentDirectory: string): StudyCopyResult {
  const timestamp = new Date().toISOString().slice(0, 19).replace("T", " ").replaceAll(":", "");
  const backupDirectory = join(parentDirectory, `${study.name} backup ${timestamp}.triptych`);
  ensureDirectory(parentDirectory);
  // No other job can write during the copy, and a rating that is saved meanwhile only extends the write-ahead log.
  truncateWriteAheadLog(study.db);
  using _marker = markBackupInProgress(study.directory, backupDirectory);
  return copyStudy(study, backupDirectory, BACKUP);
}

export function restoreBackup({ backupDirectory, studyDirectory, passphrase }: RestoreRequest): StudyCopyResult {
  requireStudyDirectory(
    backupDirectory,
    `There is no backup at ${backupDirectory}. Choose the folder whose name ends in .triptych.`,
  );
  // An uncommitted rotation needs no cleanup, and the backup may be read-only.
  if (hasCommittedKeyRotation(backupDirectory)) recoverKeyRotation(backupDirectory);
  const key = decryptStudyKey(backupDirectory, passphrase);
  const databasePath = join(backupDirectory, DATABASE_FILE);
  if (getFileSize(databasePath) === 0)
    throw new UserError("corrupt_data", `${databasePath} is damaged or missing. ${RESTORE.remediations.database}`);
  ensureDirectory(dirname(studyDirectory));
  requireLocalDisk(dirname(studyDirectory));
  return copyStudy({ directory: backupDirectory, key }, studyDirectory, RESTORE);
}
