// key.json: the study's random key, encrypted once under the passphrase and once for each recovery key.
import { randomBytes, scryptSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { writeFileAtomic } from "../lib/file-system.ts";
import { hashJson } from "../lib/hash.ts";
import { encrypt, KEY_BYTES, tryDecrypt } from "./encryption.ts";
import { decryptRecoverySlot, parseRecoveryKey, type RecoverySlot } from "./recovery-slot.ts";
import { keyFileSerializer } from "./storage-serializers.ts";
import { createKeyFileError, isStudyDirectory, KEY_FILE } from "./study-directory.ts";

/** OWASP's minimum for scrypt: 128 MiB for each guess. */
export const SCRYPT_COST = { N: 131_072, r: 8, p: 1 } as const;
const SALT_BYTES = 16;

/** The study key, encrypted under a key that scrypt derives from a secret. `salt` and `encryptedKey` are base64. */
export interface PassphraseSlot {
  scryptCost: typeof SCRYPT_COST;
  salt: string;
  encryptedKey: string;
}

export interface KeyFile {
  passphraseSlot: PassphraseSlot;
  /** The first release's recovery key. It is symmetric, so a new study key cannot be encrypted for it without its digits. */
  legacyRecoverySlot?: PassphraseSlot;
  recoverySlots: RecoverySlot[];
  /** Identifies the study key without revealing it. The first release wrote neither this nor `checksum`. */
  keyId?: string;
  checksum?: string;
}

export interface OpenedKeyFile {
  keyFile: KeyFile;
  key: Buffer;
  /** The slot of `keyFile` that the secret decrypted. */
  matchedSlot: PassphraseSlot | RecoverySlot;
}

export function deriveKeyFromPassphrase(passphrase: string, salt: Buffer, cost = SCRYPT_COST): Buffer {
  // Keyboards differ in whether they produce precomposed or combining accents.
  return scryptSync(passphrase.normalize("NFKC"), salt, KEY_BYTES, { ...cost, maxmem: 2 ** 30 });
}

export function requirePassphrase(passphrase: string): void {
  if (passphrase === "")
    throw new UserError("invalid_argument", "The passphrase is empty. A study is always encrypted, so it needs one.");
}

function createPassphraseSlot(key: Buffer, passphrase: string): PassphraseSlot {
  requirePassphrase(passphrase);
  const salt = randomBytes(SALT_BYTES);
  return {
    scryptCost: SCRYPT_COST,
    salt: salt.toString("base64"),
    encryptedKey: encrypt(deriveKeyFromPassphrase(passphrase, salt), key).toString("base64"),
  };
}

function decryptPassphraseSlot(slot: PassphraseSlot, passphrase: string): Buffer | undefined {
  const wrappingKey = deriveKeyFromPassphrase(passphrase, Buffer.from(slot.salt, "base64"), slot.scryptCost);
  return tryDecrypt(wrappingKey, Buffer.from(slot.encryptedKey, "base64"));
}

function computeKeyId(key: Buffer): string {
  return hashJson("key id", key.toString("hex"));
}

/** Returns the hash of everything in the key file except its checksum. */
export function computeKeyFileChecksum(keyFile: KeyFile): string {
  return hashJson(keyFileSerializer.serialize({ ...keyFile, checksum: undefined }));
}

function hasValidChecksum(keyFile: KeyFile): boolean {
  return keyFile.checksum === undefined || keyFile.checksum === computeKeyFileChecksum(keyFile);
}

export function createKeyFile(key: Buffer, passphrase: string, recoverySlots: RecoverySlot[] = []): KeyFile {
  return { passphraseSlot: createPassphraseSlot(key, passphrase), recoverySlots, keyId: computeKeyId(key) };
}

/** Writes the file atomically, with a new checksum. */
export function writeKeyFile(directory: string, keyFile: KeyFile, fileName = KEY_FILE): void {
  const stored = keyFileSerializer.serialize({ ...keyFile, checksum: computeKeyFileChecksum(keyFile) });
  writeFileAtomic(join(directory, fileName), [JSON.stringify(stored, null, 2)], 0o600);
}

export function readKeyFile(directory: string): KeyFile {
  const text = readFileSync(join(directory, KEY_FILE), "utf8");
  try {
    // `trim` also removes a byte order mark.
    return keyFileSerializer.deserialize(JSON.parse(text.trim()));
  } catch {
    throw createKeyFileError(directory, "damaged");
  }
}

/** Whether the key file matches its checksum and belongs to `key`. */
export function verifyKeyFile(directory: string, key: Buffer): boolean {
  const keyFile = readKeyFile(directory);
  return hasValidChecksum(keyFile) && (keyFile.keyId === undefined || keyFile.keyId === computeKeyId(key));
}

/** Whether the study in `directory` has a valid key file for a key other than `key`, as after a key rotation. */
export function isSupersededKey(directory: string, key: Buffer): boolean {
  if (!isStudyDirectory(directory)) return false;
  const keyFile = readKeyFile(directory);
  return hasValidChecksum(keyFile) && keyFile.keyId !== undefined && keyFile.keyId !== computeKeyId(key);
}

/** Tries each slot lazily. The recovery slots come first, because they do not need scrypt. */
function* decryptSlots(
  keyFile: KeyFile,
  secret: string,
): Generator<[PassphraseSlot | RecoverySlot, Buffer | undefined]> {
  const { recoverySlots, passphraseSlot, legacyRecoverySlot } = keyFile;
  const recoveryDigits = parseRecoveryKey(secret);
  if (recoveryDigits) for (const slot of recoverySlots) yield [slot, decryptRecoverySlot(slot, recoveryDigits)];
  yield [passphraseSlot, decryptPassphraseSlot(passphraseSlot, secret)];
  if (recoveryDigits && legacyRecoverySlot)
    yield [legacyRecoverySlot, decryptPassphraseSlot(legacyRecoverySlot, recoveryDigits)];
}

/** Whether `secret` is the passphrase or a recovery key of a study in `directory`. */
export function isStudySecret(directory: string, secret: string): boolean {
  return isStudyDirectory(directory) && decryptSlots(readKeyFile(directory), secret).some(([, key]) => key);
}

/** `secret` is the passphrase or a recovery key. Throws if it decrypts no slot. */
export function openKeyFile(directory: string, secret: string): OpenedKeyFile {
  const keyFile = readKeyFile(directory);
  for (const [matchedSlot, key] of decryptSlots(keyFile, secret)) if (key) return { keyFile, key, matchedSlot };
  if (!hasValidChecksum(keyFile)) throw createKeyFileError(directory, "damaged");
  throw new UserError("permission_denied", `The passphrase is wrong for ${directory}. Nothing was changed.`);
}

/** `secret` is the passphrase or a recovery key. */
export function decryptStudyKey(directory: string, secret: string): Buffer {
  return openKeyFile(directory, secret).key;
}
