// The anchor is the last known head of the audit log. Without it, truncation of the log could not be detected.
// It is in the database, except while a job runs: a write could then block on or abort the job's transaction. Until the
// job ends, the anchor is in a file of its own and in the memory of each process that has seen it.
import type { Database } from "better-sqlite3";
import { ignoreExpectedErrors } from "../lib/errors.ts";
import { syncToDisk } from "../lib/file-system.ts";
import { type AuditChainHead, EMPTY_CHAIN_HEAD } from "./audit-log-file.ts";
import { EncryptedFileStore, type StudyCredentials } from "./encrypted-file-store.ts";
import { tryAcquireJobLock } from "./locks.ts";
import { defineSetting } from "./setting-repository.ts";
import { auditAnchorFileFlagSerializer, auditChainHeadSerializer } from "./storage-serializers.ts";
import { AUDIT_ANCHOR_FILE } from "./study-directory.ts";

export type AuditableStudy = StudyCredentials & { db: Database };

export interface AuditAnchor {
  head: AuditChainHead;
  /** Whether the anchor file has been deleted or damaged, so that `head` may be too old. */
  isFileLost: boolean;
}

const anchorSetting = defineSetting("audit anchor", auditChainHeadSerializer);
/** Set once the anchor file exists. It is never removed, so its absence is evidence. */
const anchorFileFlag = defineSetting("audit anchor file", auditAnchorFileFlagSerializer);
/** Detects the replacement of both the log and the anchor file by earlier copies. */
const uncommittedHeads = new WeakMap<Database, AuditChainHead>();

function readAnchorFile(study: AuditableStudy): AuditChainHead | undefined {
  const store = new EncryptedFileStore(study, ".");
  return store.verifyIntegrity(AUDIT_ANCHOR_FILE)
    ? store.readValue(AUDIT_ANCHOR_FILE, auditChainHeadSerializer)
    : undefined;
}

function writeAnchorFile(study: AuditableStudy, head: AuditChainHead): void {
  new EncryptedFileStore(study, ".").writeValue(AUDIT_ANCHOR_FILE, auditChainHeadSerializer, head);
}

/** Also keeps the anchor in memory, if the database does not have it yet. */
export function readAuditAnchor(study: AuditableStudy): AuditAnchor {
  const { db } = study;
  const isFileExpected = anchorFileFlag.read(db) ?? false;
  const fileHead = readAnchorFile(study);
  let head = anchorSetting.read(db) ?? EMPTY_CHAIN_HEAD;
  for (const laterHead of [uncommittedHeads.get(db), fileHead]) {
    if (!laterHead || laterHead.entryNumber <= head.entryNumber) continue;
    head = laterHead;
    uncommittedHeads.set(db, head);
  }
  return { head, isFileLost: isFileExpected && !fileHead };
}

/** Returns false if a job is running. */
function commitAnchor(study: AuditableStudy, head: AuditChainHead): boolean {
  const { db, directory } = study;
  using jobLock = tryAcquireJobLock(directory);
  if (!jobLock) return false;
  if (head.entryNumber > (anchorSetting.read(db)?.entryNumber ?? 0)) anchorSetting.write(db, head);
  if (!readAnchorFile(study)) {
    writeAnchorFile(study, EMPTY_CHAIN_HEAD);
    // After a power failure, the flag without the file would look like tampering.
    syncToDisk(directory);
  }
  if (!anchorFileFlag.read(db)) anchorFileFlag.write(db, true);
  return true;
}

/** Throws if neither the database nor the anchor file can be written. The caller must hold the audit log lock. */
export function writeAuditAnchor(study: AuditableStudy, head: AuditChainHead): void {
  uncommittedHeads.set(study.db, head);
  if (ignoreExpectedErrors(() => commitAnchor(study, head))) uncommittedHeads.delete(study.db);
  else writeAnchorFile(study, head);
}
