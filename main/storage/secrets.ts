// Changes of the passphrase or the recovery key. A revoked secret can still decrypt the study key from any old copy of
// the key file, so revoking one also rotates the study key.
import { randomBytes } from "node:crypto";
import { UserError } from "../lib/errors.ts";
import { findPassphraseWeakness } from "../lib/passphrase-strength.ts";
import { tryAppendAuditEntry } from "./audit.ts";
import type { StudyCredentials } from "./encrypted-file-store.ts";
import { KEY_BYTES } from "./encryption.ts";
import {
  computeKeyFileChecksum,
  createKeyFile,
  isStudySecret,
  type KeyFile,
  type OpenedKeyFile,
  openKeyFile,
  readKeyFile,
  requirePassphrase,
  writeKeyFile,
} from "./key-file.ts";
import type { KeyRotationPlan } from "./key-rotation.ts";
import { acquireKeyFileLock } from "./locks.ts";
import {
  createRecoveryKeyRecord,
  createRecoverySlot,
  decryptRecoveryKeyRecord,
  decryptRecoverySlot,
  generateRecoveryKey,
  normalizeRecoveryKey,
  type RecoveryKeyRecord,
  type RecoverySlot,
} from "./recovery-slot.ts";
import type { Study } from "./study.ts";

/** A recovery key that the user has not confirmed yet. Its digits exist only in this object, and never on disk. */
export interface PendingRecoveryKey {
  recoveryKey: string;
  /** Whether there are earlier keys, which confirming this one revokes. */
  replacesExisting: boolean;
  /** The passphrase under which a key rotation encrypts the new study key. */
  passphrase: string;
  /** Whether `passphrase` is a new one, which takes effect when this key is confirmed. */
  changesPassphrase: boolean;
}

export interface RecoveryKeyStatus {
  /** Null if no key is confirmed. */
  confirmed: Pick<RecoveryKeyRecord, "created"> | null;
  unconfirmedCount: number;
}

interface RegisteredRecoveryKey {
  record: RecoveryKeyRecord;
  isConfirmed: boolean;
}

/** Omits any slot whose record `studyKey` cannot decrypt: it is damaged or forged. */
function listRecoveryKeys(keyFile: KeyFile, studyKey: Buffer): (RegisteredRecoveryKey & { slot: RecoverySlot })[] {
  return keyFile.recoverySlots.flatMap((slot) => {
    const record = decryptRecoveryKeyRecord(slot, studyKey);
    return record ? [{ slot, record, isConfirmed: slot.isConfirmed }] : [];
  });
}

export function getRecoveryKeyStatus({ directory, key }: StudyCredentials): RecoveryKeyStatus {
  const keyFile = readKeyFile(directory);
  const recoveryKeys = listRecoveryKeys(keyFile, key);
  const confirmedKey = recoveryKeys.find(({ isConfirmed }) => isConfirmed);
  const hasConfirmedKey = confirmedKey !== undefined || keyFile.legacyRecoverySlot !== undefined;
  return {
    confirmed: hasConfirmedKey ? { created: confirmedKey?.record.created ?? null } : null,
    unconfirmedCount: recoveryKeys.filter(({ isConfirmed }) => !isConfirmed).length,
  };
}

/** Throws unless `secret` decrypts the open study's key. A key file from another study or an earlier key proves nothing. */
export function verifySecret({ directory, key }: StudyCredentials, secret: string): OpenedKeyFile {
  const opened = openKeyFile(directory, secret);
  if (!opened.key.equals(key)) {
    throw new UserError(
      "corrupt_data",
      `The key file in ${directory} does not belong to this study. Restore the correct key file.`,
    );
  }
  return opened;
}

/**
 * Throws unless `passphrase` is fit for a file that leaves the site. It must be strong, because the file can be attacked
 * offline, and it must not open the study, because the recipient learns it.
 */
export function requireSharedFilePassphrase({ directory }: StudyCredentials, passphrase: string): void {
  const weakness = findPassphraseWeakness(passphrase);
  if (weakness) throw new UserError("invalid_argument", weakness);
  if (!isStudySecret(directory, passphrase)) return;
  throw new UserError(
    "invalid_argument",
    "The file's passphrase is the study's own passphrase or recovery key, which the other site must not learn. Choose another.",
  );
}

function requireUnusedPassphrase(directory: string, newPassphrase: string): void {
  requirePassphrase(newPassphrase);
  if (!isStudySecret(directory, newPassphrase)) return;
  throw new UserError(
    "invalid_argument",
    "The new passphrase is the current passphrase or a recovery key. Choose another. Nothing was changed.",
  );
}

function planKeyRotation(
  currentKeyFile: KeyFile,
  passphrase: string,
  retainedKeys: RegisteredRecoveryKey[],
): KeyRotationPlan {
  const newKey = randomBytes(KEY_BYTES);
  const recoverySlots = retainedKeys.map(({ record, isConfirmed }) => createRecoverySlot(newKey, record, isConfirmed));
  return {
    newKeyHex: newKey.toString("hex"),
    newKeyFile: createKeyFile(newKey, passphrase, recoverySlots),
    expectedKeyFileChecksum: computeKeyFileChecksum(currentKeyFile),
  };
}

/**
 * The new key works immediately, because the user may write it down and never confirm it. Earlier keys keep working.
 * Returns undefined, and changes nothing, if `secret` is a recovery key and there is no `newPassphrase`: revoking that
 * key rotates the study key, which cannot be encrypted under an unknown passphrase.
 */
export function createPendingRecoveryKey(
  study: Study,
  secret: string,
  newPassphrase?: string,
): PendingRecoveryKey | undefined {
  const opened = verifySecret(study, secret);
  if (newPassphrase !== undefined) requireUnusedPassphrase(study.directory, newPassphrase);
  else if (opened.matchedSlot !== opened.keyFile.passphraseSlot) return undefined;
  const recoveryKey = generateRecoveryKey();
  const slot = createRecoverySlot(study.key, createRecoveryKeyRecord(normalizeRecoveryKey(recoveryKey)), false);
  using _lock = acquireKeyFileLock(study.directory);
  // Another process may have added or confirmed a key while `secret` was verified.
  const keyFile = readKeyFile(study.directory);
  writeKeyFile(study.directory, { ...keyFile, recoverySlots: [...keyFile.recoverySlots, slot] });
  tryAppendAuditEntry(study, "secret", "A recovery key was created.");
  return {
    recoveryKey,
    replacesExisting: keyFile.legacyRecoverySlot !== undefined || keyFile.recoverySlots.length > 0,
    passphrase: newPassphrase ?? secret,
    changesPassphrase: newPassphrase !== undefined,
  };
}

export function createSupersededRecoveryKeyError(): UserError {
  return new UserError("failed_precondition", "That recovery key has since been replaced. Create a new one.");
}

/**
 * Makes `pendingKey` the only recovery key. If that revokes another key or the passphrase, it changes nothing
 * and returns the key rotation for the caller to run. Otherwise it rewrites the key file and returns undefined.
 */
export function confirmRecoveryKey(
  { directory, key }: StudyCredentials,
  pendingKey: PendingRecoveryKey,
): KeyRotationPlan | undefined {
  using _lock = acquireKeyFileLock(directory);
  const keyFile = readKeyFile(directory);
  const recoveryDigits = normalizeRecoveryKey(pendingKey.recoveryKey);
  const match = listRecoveryKeys(keyFile, key).find(({ slot }) => decryptRecoverySlot(slot, recoveryDigits));
  if (!match) throw createSupersededRecoveryKeyError();
  // Another process may have added a key since `pendingKey` was created.
  if (pendingKey.replacesExisting || pendingKey.changesPassphrase || keyFile.recoverySlots.length > 1)
    return planKeyRotation(keyFile, pendingKey.passphrase, [{ record: match.record, isConfirmed: true }]);
  const recoverySlots = [{ ...match.slot, isConfirmed: true }];
  writeKeyFile(directory, { ...keyFile, recoverySlots });
  return undefined;
}

/** Returns undefined if the study has a first-release recovery key that is not `secret`, as the rotation would lose it. */
export function planPassphraseChange(
  credentials: StudyCredentials,
  secret: string,
  newPassphrase: string,
): KeyRotationPlan | undefined {
  const { keyFile, matchedSlot } = verifySecret(credentials, secret);
  requireUnusedPassphrase(credentials.directory, newPassphrase);
  if (matchedSlot === keyFile.legacyRecoverySlot) {
    const record = { ...createRecoveryKeyRecord(normalizeRecoveryKey(secret)), created: null };
    return planKeyRotation(keyFile, newPassphrase, [{ record, isConfirmed: true }]);
  }
  if (keyFile.legacyRecoverySlot) return undefined;

  // The person who is losing access may have created an unconfirmed key. Those are revoked if a confirmed key remains,
  // except for the one that was given as `secret`.
  const recoveryKeys = listRecoveryKeys(keyFile, credentials.key);
  const hasConfirmedKey = recoveryKeys.some(({ isConfirmed }) => isConfirmed);
  const retainedKeys = recoveryKeys.filter(({ slot }) => !hasConfirmedKey || slot.isConfirmed || slot === matchedSlot);
  return planKeyRotation(keyFile, newPassphrase, retainedKeys);
}
