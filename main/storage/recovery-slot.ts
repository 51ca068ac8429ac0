// A recovery key is the seed of an X25519 key pair. With the public key, a new study key can be encrypted for the recovery
// key while the user keeps it offline, and someone who knew the old study key learns nothing about the new one.
import {
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
  randomBytes,
} from "node:crypto";
import { encrypt, KEY_BYTES, tryDecrypt } from "./encryption.ts";
import { recoveryKeyRecordSerializer } from "./storage-serializers.ts";
import { getSystemUserName } from "./system-user.ts";

/** The study key, encrypted for one recovery key. The strings are base64. */
export interface RecoverySlot {
  /** From a key pair that was generated for this slot only. */
  ephemeralPublicKey: string;
  encryptedKey: string;
  /** A RecoveryKeyRecord under the study key, so that an outsider cannot add a slot and receive the next study key. */
  encryptedRecord: string;
  /** Whether the user has confirmed saving the key. An unconfirmed key opens the study, but revokes no other key. */
  isConfirmed: boolean;
}

export interface RecoveryKeyRecord {
  /** SPKI in base64. */
  publicKey: string;
  /** Null for a key from the first release, which did not record this. */
  created: { timestamp: string; userName: string } | null;
}

const RECOVERY_KEY_BYTES = 16;
/** The bytes that precede a raw X25519 private key in PKCS #8 (RFC 8410). */
const PKCS8_PREFIX = Buffer.from("302e020100300506032b656e04220420", "hex");

function deriveKey(keyMaterial: Buffer, salt: string, info: string): Buffer {
  return Buffer.from(hkdfSync("sha256", keyMaterial, salt, info, KEY_BYTES));
}

function exportPublicKey(privateKey: KeyObject): string {
  return createPublicKey(privateKey).export({ type: "spki", format: "der" }).toString("base64");
}

/** Returns 128 random bits as uppercase hexadecimal digits, in groups of four. */
export function generateRecoveryKey(): string {
  return randomBytes(RECOVERY_KEY_BYTES)
    .toString("hex")
    .toUpperCase()
    .replaceAll(/.{4}(?=.)/g, "$&-");
}

/** Returns a recovery key's digits: lowercase, without spaces or dashes. */
export function normalizeRecoveryKey(recoveryKey: string): string {
  return recoveryKey.toLowerCase().replaceAll(/[\s\p{Pd}]/gu, "");
}

/** Returns the normalized digits, or undefined if `secret` cannot be a recovery key. */
export function parseRecoveryKey(secret: string): string | undefined {
  const digits = normalizeRecoveryKey(secret);
  return /^[0-9a-f]{32}$/.test(digits) ? digits : undefined;
}

/** The digits are random, so they need no key stretching. */
function derivePrivateKey(recoveryDigits: string): KeyObject {
  const rawKey = deriveKey(Buffer.from(recoveryDigits, "hex"), "", "triptych recovery key");
  return createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, rawKey]), format: "der", type: "pkcs8" });
}

/** Returns the key that encrypts a slot's study key. Either party's private key, with the other's public key, gives it. */
function deriveWrappingKey(privateKey: KeyObject, peerPublicKey: string, ephemeralPublicKey: string): Buffer {
  const publicKey = createPublicKey({ key: Buffer.from(peerPublicKey, "base64"), format: "der", type: "spki" });
  return deriveKey(diffieHellman({ privateKey, publicKey }), ephemeralPublicKey, "triptych study key");
}

export function createRecoveryKeyRecord(recoveryDigits: string): RecoveryKeyRecord {
  return {
    publicKey: exportPublicKey(derivePrivateKey(recoveryDigits)),
    created: { timestamp: new Date().toISOString(), userName: getSystemUserName() },
  };
}

/** Returns undefined if the slot is damaged or was not created with `studyKey`. */
export function decryptRecoveryKeyRecord(slot: RecoverySlot, studyKey: Buffer): RecoveryKeyRecord | undefined {
  const json = tryDecrypt(studyKey, Buffer.from(slot.encryptedRecord, "base64"));
  return json && recoveryKeyRecordSerializer.deserialize(JSON.parse(json.toString()));
}

export function createRecoverySlot(studyKey: Buffer, record: RecoveryKeyRecord, isConfirmed: boolean): RecoverySlot {
  const { privateKey } = generateKeyPairSync("x25519");
  const ephemeralPublicKey = exportPublicKey(privateKey);
  const wrappingKey = deriveWrappingKey(privateKey, record.publicKey, ephemeralPublicKey);
  const recordJson = JSON.stringify(recoveryKeyRecordSerializer.serialize(record));
  return {
    ephemeralPublicKey,
    encryptedKey: encrypt(wrappingKey, studyKey).toString("base64"),
    encryptedRecord: encrypt(studyKey, Buffer.from(recordJson)).toString("base64"),
    isConfirmed,
  };
}

/** Returns the study key, or undefined if the slot is damaged or belongs to another recovery key. */
export function decryptRecoverySlot(slot: RecoverySlot, recoveryDigits: string): Buffer | undefined {
  const { ephemeralPublicKey, encryptedKey } = slot;
  try {
    const wrappingKey = deriveWrappingKey(derivePrivateKey(recoveryDigits), ephemeralPublicKey, ephemeralPublicKey);
    return tryDecrypt(wrappingKey, Buffer.from(encryptedKey, "base64"));
  } catch {
    // A damaged slot's public key may not be a valid curve point.
    return undefined;
  }
}
