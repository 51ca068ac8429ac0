// The audit log's file: one encrypted line for each entry, in a hash chain. It is separate from the database, because a
// running import can hold the database's write lock for minutes.
import { appendFileSync, closeSync, existsSync, openSync, readFileSync, readSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { ignoreExpectedErrors } from "../lib/errors.ts";
import { writeFileAtomic } from "../lib/file-system.ts";
import { hashJson } from "../lib/hash.ts";
import type { StudyCredentials } from "./encrypted-file-store.ts";
import { encrypt, tryDecrypt } from "./encryption.ts";
import { auditEntrySerializer, unchainedAuditEventSerializer } from "./storage-serializers.ts";
import { AUDIT_LOG_FILE, getFileSize } from "./study-directory.ts";

export type AuditOutcome = "started" | "done" | "failed" | "stopped";

export interface AuditEvent {
  /** ISO 8601, in UTC. */
  timestamp: string;
  action: string;
  detail: string;
  /** Null for an event from the first release, which recorded neither the user nor the outcome. */
  userName: string | null;
  outcome: AuditOutcome | null;
}

/** An event with its position in the hash chain. */
export interface AuditEntry extends AuditEvent {
  /** Starts at 1. */
  entryNumber: number;
  previousHash: string;
  /** The id of the last row of the `audit` table that has been copied to the log. */
  lastJobEventId: number;
}

/** The end of a hash chain: all that is needed to append to it. */
export interface AuditChainHead {
  entryNumber: number;
  hash: string;
  lastJobEventId: number;
}

export const EMPTY_CHAIN_HEAD: AuditChainHead = { entryNumber: 0, hash: "", lastJobEventId: 0 };
/** The action of an entry that records damage to the log itself. */
export const DAMAGE_ACTION = "damaged";
/** Enough for the last line, unless its entry is unusually long. */
const TAIL_BYTES = 16_384;
const FINGERPRINT_DIGIT_COUNT = 20;

/** Returns the head of the chain that ends with `lastEntry`, or of the empty chain. */
export function getChainHead(lastEntry: AuditEntry | undefined): AuditChainHead {
  if (!lastEntry) return EMPTY_CHAIN_HEAD;
  const { entryNumber, lastJobEventId } = lastEntry;
  return { entryNumber, hash: hashJson(auditEntrySerializer.serialize(lastEntry)), lastJobEventId };
}

export function createNextEntry(
  head: AuditChainHead,
  event: AuditEvent,
  lastJobEventId = head.lastJobEventId,
): AuditEntry {
  return { ...event, entryNumber: head.entryNumber + 1, previousHash: head.hash, lastJobEventId };
}

/** Returns a hash of the chain up to `entry` that is short enough to write down, in groups of four digits. */
export function computeFingerprint(entry: AuditEntry): string {
  const digits = getChainHead(entry).hash.slice(0, FINGERPRINT_DIGIT_COUNT).toUpperCase();
  return digits.replaceAll(/.{4}(?=.)/g, "$&-");
}

function readLines(directory: string): string[] {
  const path = join(directory, AUDIT_LOG_FILE);
  return existsSync(path) ? readFileSync(path, "latin1").split(/\r?\n/).filter(Boolean) : [];
}

/** The line break comes first, so a line that a power failure truncates cannot corrupt the next one. */
function encryptLine(key: Buffer, plaintext: Buffer): string {
  return `\n${encrypt(key, plaintext).toString("base64")}`;
}

function decryptLine(key: Buffer, line: string): Buffer | undefined {
  const encrypted = Buffer.from(line, "base64");
  // The decoder skips invalid characters, so only re-encoding detects them.
  return encrypted.toString("base64") === line ? tryDecrypt(key, encrypted) : undefined;
}

/** Returns the line's JSON value, or null if it cannot be decrypted. */
function parseLine(key: Buffer, line: string): unknown {
  const plaintext = decryptLine(key, line);
  return plaintext ? JSON.parse(plaintext.toString()) : null;
}

function tryDeserializeEntry(stored: unknown): AuditEntry | undefined {
  return ignoreExpectedErrors(() => auditEntrySerializer.deserialize(stored));
}

/** The line numbers start at 1. */
export function readAuditLog({ directory, key }: StudyCredentials): {
  entries: AuditEntry[];
  unreadableLineNumbers: number[];
} {
  const entries: AuditEntry[] = [];
  const unreadableLineNumbers: number[] = [];
  let hasChainStarted = false;
  for (const [index, line] of readLines(directory).entries()) {
    const stored = parseLine(key, line);
    const entry = tryDeserializeEntry(stored);
    if (entry) {
      entries.push(entry);
      hasChainStarted = true;
      continue;
    }
    // The first release's events are chained as they are read, so the first stored hash covers all of them.
    const event = !hasChainStarted && ignoreExpectedErrors(() => unchainedAuditEventSerializer.deserialize(stored));
    if (event) entries.push(createNextEntry(getChainHead(entries.at(-1)), event));
    else unreadableLineNumbers.push(index + 1);
  }
  return { entries, unreadableLineNumbers };
}

/** Reads only the file's tail if it can, because every view of a note appends an entry. */
export function readChainHead(credentials: StudyCredentials): AuditChainHead {
  const path = join(credentials.directory, AUDIT_LOG_FILE);
  const fileSize = getFileSize(path);
  if (fileSize === 0) return EMPTY_CHAIN_HEAD;
  const tail = Buffer.alloc(Math.min(fileSize, TAIL_BYTES));
  const fd = openSync(path, "r");
  try {
    readSync(fd, tail, { position: fileSize - tail.length });
  } finally {
    closeSync(fd);
  }
  const lastLine = tail.toString("latin1", tail.lastIndexOf("\n") + 1);
  const lastEntry = tryDeserializeEntry(parseLine(credentials.key, lastLine));
  return getChainHead(lastEntry ?? readAuditLog(credentials).entries.at(-1));
}

/** Appends all of `entries` or none. The caller must hold the audit log lock. */
export function appendToAuditLog({ directory, key }: StudyCredentials, entries: AuditEntry[]): void {
  const path = join(directory, AUDIT_LOG_FILE);
  const originalSize = getFileSize(path);
  const lines = entries.map((entry) =>
    encryptLine(key, Buffer.from(JSON.stringify(auditEntrySerializer.serialize(entry)))),
  );
  try {
    appendFileSync(path, lines.join(""), { mode: 0o600, flush: true });
  } catch (error) {
    // A partial line from a full disk would look like tampering.
    if (getFileSize(path) > originalSize) truncateSync(path, originalSize);
    throw error;
  }
}

/** Unreadable lines are copied unchanged, so that a key rotation cannot hide tampering. */
export function reencryptAuditLog(source: StudyCredentials, destination: StudyCredentials): void {
  const lines = readLines(source.directory).map((line) => {
    const plaintext = decryptLine(source.key, line);
    return plaintext ? encryptLine(destination.key, plaintext) : `\n${line}`;
  });
  writeFileAtomic(join(destination.directory, AUDIT_LOG_FILE), [lines.join("")], 0o600);
}

/** Returns the rows of `triptych export STUDY audit`. The keys are its documented columns. */
export function listAuditRows(credentials: StudyCredentials) {
  const { entries, unreadableLineNumbers } = readAuditLog(credentials);
  return [
    ...entries.map((entry) => ({
      entry: entry.entryNumber,
      at: entry.timestamp,
      user: entry.userName,
      action: entry.action,
      detail: entry.detail,
      outcome: entry.outcome,
      fingerprint: computeFingerprint(entry),
    })),
    ...unreadableLineNumbers.map((lineNumber) => ({
      action: DAMAGE_ACTION,
      detail: `Line ${lineNumber} of ${AUDIT_LOG_FILE} cannot be read.`,
    })),
  ];
}
