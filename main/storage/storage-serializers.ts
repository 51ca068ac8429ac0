import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import type { AuditEntry, AuditEvent, AuditChainHead } from "./audit-log-file.ts";
import type { EncryptedFileHeader } from "./encrypted-file-store.ts";
import type { KeyFile, PassphraseSlot } from "./key-file.ts";
import type { RecoveryKeyRecord } from "./recovery-slot.ts";

/** Other scrypt parameters mean that the file is damaged, and could take hours to try. */
const StoredPassphraseSlot = z.object({
  scrypt: z.object({ N: z.literal(131_072), r: z.literal(8), p: z.literal(1) }),
  salt: z.base64().length(24),
  sealedKey: z.base64().length(80),
});

const StoredRecoverySlot = z.object({
  ephemeral: z.base64(),
  sealedKey: z.base64(),
  holder: z.base64(),
  confirmed: z.boolean(),
});

const StoredKeyFile = StoredPassphraseSlot.extend({
  recovery: StoredPassphraseSlot.optional(),
  // A damaged recovery slot must not lock out a user who has the passphrase. The checksum still reports the damage.
  recoveryKeys: z.array(StoredRecoverySlot).catch([]),
  keyId: z.string().optional(),
  checksum: z.string().optional(),
});

function serializePassphraseSlot({ scryptCost, salt, encryptedKey }: PassphraseSlot) {
  return { scrypt: scryptCost, salt, sealedKey: encryptedKey };
}

function deserializePassphraseSlot({ scrypt, salt, sealedKey }: z.infer<typeof StoredPassphraseSlot>): PassphraseSlot {
  return { scryptCost: scrypt, salt, encryptedKey: sealedKey };
}

/** key.json. Version 1 has no `recoveryKeys`, `keyId` or `checksum`. */
export const keyFileSerializer = defineSerializer({
  name: "key file",
  schema: StoredKeyFile,
  serialize: (keyFile: KeyFile) => ({
    ...serializePassphraseSlot(keyFile.passphraseSlot),
    recovery: keyFile.legacyRecoverySlot && serializePassphraseSlot(keyFile.legacyRecoverySlot),
    recoveryKeys: keyFile.recoverySlots.map((slot) => ({
      ephemeral: slot.ephemeralPublicKey,
      sealedKey: slot.encryptedKey,
      holder: slot.encryptedRecord,
      confirmed: slot.isConfirmed,
    })),
    keyId: keyFile.keyId,
    checksum: keyFile.checksum,
  }),
  deserialize: (stored: z.infer<typeof StoredKeyFile>): KeyFile => ({
    passphraseSlot: deserializePassphraseSlot(stored),
    legacyRecoverySlot: stored.recovery && deserializePassphraseSlot(stored.recovery),
    recoverySlots: stored.recoveryKeys.map((slot) => ({
      ephemeralPublicKey: slot.ephemeral,
      encryptedKey: slot.sealedKey,
      encryptedRecord: slot.holder,
      isConfirmed: slot.confirmed,
    })),
    keyId: stored.keyId,
    checksum: stored.checksum,
  }),
  readVersion: (stored) => (Object.hasOwn(Object(stored) as object, "recoveryKeys") ? 2 : 1),
  upgrades: [(stored) => Object.assign({}, stored, { recoveryKeys: [] })],
});

/** The plaintext of a recovery slot's encrypted record. */
export const recoveryKeyRecordSerializer = defineSerializer({
  name: "recovery key record",
  schema: z.object({ publicKey: z.string(), made: z.object({ at: z.string(), by: z.string() }).nullable() }),
  serialize: (record: RecoveryKeyRecord) => ({
    publicKey: record.publicKey,
    made: record.created && { at: record.created.timestamp, by: record.created.userName },
  }),
  deserialize: (stored): RecoveryKeyRecord => ({
    publicKey: stored.publicKey,
    created: stored.made && { timestamp: stored.made.at, userName: stored.made.by },
  }),
});

/** The plaintext of one line of the audit log. The hash chain is computed over this form. */
export const auditEntrySerializer = defineSerializer({
  name: "audit entry",
  schema: z.object({
    number: z.int(),
    previous: z.string(),
    row: z.int(),
    at: z.string(),
    action: z.string(),
    detail: z.string(),
    user: z.string().nullable(),
    outcome: z.enum(["started", "done", "failed", "stopped"]).nullable(),
  }),
  serialize: (entry: AuditEntry) => ({
    number: entry.entryNumber,
    previous: entry.previousHash,
    row: entry.lastJobEventId,
    at: entry.timestamp,
    action: entry.action,
    detail: entry.detail,
    user: entry.userName,
    outcome: entry.outcome,
  }),
  deserialize: (stored): AuditEntry => ({
    entryNumber: stored.number,
    previousHash: stored.previous,
    lastJobEventId: stored.row,
    timestamp: stored.at,
    action: stored.action,
    detail: stored.detail,
    userName: stored.user,
    outcome: stored.outcome,
  }),
});

/** A line that the first release wrote to the audit log: its time, action and detail, with no hash chain. */
export const unchainedAuditEventSerializer = defineSerializer({
  name: "unchained audit event",
  schema: z.tuple([z.string(), z.string(), z.string()]),
  serialize: ({ timestamp, action, detail }: AuditEvent): [string, string, string] => [timestamp, action, detail],
  deserialize: ([timestamp, action, detail]) => ({ timestamp, action, detail, userName: null, outcome: null }),
});

export const auditChainHeadSerializer = defineSerializer({
  name: "audit chain head",
  schema: z.object({ number: z.int(), digest: z.string(), row: z.int() }),
  serialize: (head: AuditChainHead) => ({ number: head.entryNumber, digest: head.hash, row: head.lastJobEventId }),
  deserialize: (stored) => ({ entryNumber: stored.number, hash: stored.digest, lastJobEventId: stored.row }),
});

export const auditAnchorFileFlagSerializer = definePlainSerializer("audit anchor file flag", z.boolean());

/** The first record of an encrypted file, and of each model state in a model file. */
export const encryptedFileHeaderSerializer = defineSerializer({
  name: "encrypted file header",
  schema: z.object({ facts: z.unknown(), arrays: z.array(z.string()), half: z.boolean() }),
  serialize: ({ values, arrayNames, isFloat16 }: EncryptedFileHeader) => ({
    facts: values,
    arrays: arrayNames,
    half: isFloat16,
  }),
  deserialize: ({ facts, arrays, half }) => ({ values: facts, arrayNames: arrays, isFloat16: half }),
});

export const inputHashesSerializer = definePlainSerializer("input hashes", z.record(z.string(), z.string()));

export const sampleStudyFlagSerializer = definePlainSerializer("sample study flag", z.boolean());

/** recent.json: study directories, most recent first. */
export const recentStudiesSerializer = definePlainSerializer("recent studies", z.array(z.string()));
