import { formatCount } from "../lib/format.ts";
import { type AuditableStudy, readAuditAnchor } from "./audit-anchor.ts";
import {
  type AuditChainHead,
  type AuditEntry,
  computeFingerprint,
  DAMAGE_ACTION,
  getChainHead,
  readAuditLog,
} from "./audit-log-file.ts";
import { flushJobAuditEvents } from "./audit.ts";
import { AUDIT_ANCHOR_FILE, AUDIT_LOG_FILE } from "./study-directory.ts";

/** A sign that the audit log has been modified or damaged. */
export type AuditLogViolation =
  | { kind: "unreadableLine"; lineNumber: number }
  | { kind: "gap" | "truncated"; firstEntryNumber: number; lastEntryNumber: number }
  | { kind: "hashMismatch" | "anchorMismatch" | "anchorFileLost"; entryNumber: number }
  | { kind: "unknownFingerprint" };

export type AuditLogVerification =
  | { isIntact: false; violations: AuditLogViolation[] }
  | {
      isIntact: true;
      entryCount: number;
      /** The last entry's; undefined if the log is empty. */
      fingerprint: string | undefined;
      /** The entry that has the earlier fingerprint, if one was given. */
      matchedEntryNumber: number | undefined;
    };

const MAX_LISTED_VIOLATION_COUNT = 5;

function* findChainViolations(entries: AuditEntry[], anchor: AuditChainHead): Generator<AuditLogViolation> {
  let head = getChainHead(undefined);
  for (const entry of entries) {
    const { entryNumber } = entry;
    if (entryNumber > head.entryNumber + 1)
      yield { kind: "gap", firstEntryNumber: head.entryNumber + 1, lastEntryNumber: entryNumber - 1 };
    else if (entry.previousHash !== head.hash) yield { kind: "hashMismatch", entryNumber };
    if (entry.action === DAMAGE_ACTION) yield { kind: "anchorFileLost", entryNumber };
    head = getChainHead(entry);
  }
  if (anchor.entryNumber > head.entryNumber) {
    yield { kind: "truncated", firstEntryNumber: head.entryNumber + 1, lastEntryNumber: anchor.entryNumber };
    return;
  }
  const anchoredEntry = entries.find(({ entryNumber }) => entryNumber === anchor.entryNumber);
  if (getChainHead(anchoredEntry).hash !== anchor.hash)
    yield { kind: "anchorMismatch", entryNumber: anchor.entryNumber };
}

function normalizeFingerprint(fingerprint: string): string {
  return fingerprint.toUpperCase().replaceAll(/[^\dA-Z]/g, "");
}

/** Only an `earlierFingerprint` that was kept outside the study can detect a rewrite by someone who has the passphrase. */
export function verifyAuditLog(study: AuditableStudy, earlierFingerprint?: string): AuditLogVerification {
  flushJobAuditEvents(study);
  // Read the anchor before the log, because another process may be appending entries.
  const anchor = readAuditAnchor(study).head;
  const { entries, unreadableLineNumbers } = readAuditLog(study);
  const violations: AuditLogViolation[] = [
    ...unreadableLineNumbers.map((lineNumber) => ({ kind: "unreadableLine" as const, lineNumber })),
    ...findChainViolations(entries, anchor),
  ];
  if (violations.length > 0) return { isIntact: false, violations };

  let matchedEntry: AuditEntry | undefined;
  if (earlierFingerprint) {
    const expected = normalizeFingerprint(earlierFingerprint);
    matchedEntry = entries.find((entry) => normalizeFingerprint(computeFingerprint(entry)) === expected);
    if (!matchedEntry) return { isIntact: false, violations: [{ kind: "unknownFingerprint" }] };
  }
  const lastEntry = entries.at(-1);
  return {
    isIntact: true,
    entryCount: entries.length,
    fingerprint: lastEntry && computeFingerprint(lastEntry),
    matchedEntryNumber: matchedEntry?.entryNumber,
  };
}

function formatViolation(violation: AuditLogViolation): string {
  switch (violation.kind) {
    case "unreadableLine":
      return `Line ${violation.lineNumber} of ${AUDIT_LOG_FILE} has been modified or damaged.`;
    case "gap":
    case "truncated": {
      const { firstEntryNumber: first, lastEntryNumber: last } = violation;
      const subject = first === last ? `Entry ${first} is` : `Entries ${first} to ${last} are`;
      return `${subject} missing ${violation.kind === "gap" ? "or out of order" : "from the end"}.`;
    }
    case "hashMismatch":
      return `Entry ${violation.entryNumber} does not match the hash of the entry before it.`;
    case "anchorMismatch":
      return `Entry ${violation.entryNumber} does not match the hash that the study recorded.`;
    case "anchorFileLost":
      return `${AUDIT_ANCHOR_FILE} was deleted or damaged, so entries just before entry ${violation.entryNumber} may have been removed.`;
    case "unknownFingerprint":
      return "No entry has that fingerprint. Unless it is mistyped, the log has since been rewritten or truncated.";
  }
}

/** Returns a heading and a sentence for each of the first few violations, or nothing if there are none. */
export function formatAuditLogViolations(violations: AuditLogViolation[]): string[] {
  if (violations.length === 0) return [];
  const sentences = violations.slice(0, MAX_LISTED_VIOLATION_COUNT).map(formatViolation);
  if (violations.length > sentences.length)
    sentences.push(`There are ${formatCount(violations.length, "problem")} in total.`);
  return ["The audit log failed verification.", ...sentences];
}

export function formatAuditLogVerification(verification: AuditLogVerification): string[] {
  if (!verification.isIntact) {
    const remediation = "Leave the study's folder unchanged, and compare the log with that of a backup.";
    return [...formatAuditLogViolations(verification.violations), remediation];
  }
  const { entryCount, matchedEntryNumber, fingerprint } = verification;
  const sentences = [`The audit log is intact, with ${formatCount(entryCount, "entry", "entries")}.`];
  if (matchedEntryNumber !== undefined)
    sentences.push(`It is unchanged up to entry ${matchedEntryNumber}, which has the earlier fingerprint.`);
  if (fingerprint) sentences.push(`Its fingerprint is now ${fingerprint}.`);
  return sentences;
}
