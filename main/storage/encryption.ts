import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";

/** The length of an AES-256 key. */
export const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const AUTH_TAG_BYTES = 16;

/**
 * Encrypts with AES-256-GCM. Returns a random nonce, the ciphertext and the authentication tag, concatenated.
 * `associatedData` is authenticated and not stored, so decryption needs the same value.
 */
export function encrypt(key: Buffer, plaintext: Uint8Array, associatedData = ""): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(associatedData));
  return Buffer.concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
}

/** Reverses `encrypt`. Returns undefined if `key` or `associatedData` is wrong, or `encrypted` has been modified. */
export function tryDecrypt(key: Buffer, encrypted: Buffer, associatedData = ""): Buffer | undefined {
  if (encrypted.length < NONCE_BYTES + AUTH_TAG_BYTES) return undefined;
  const decipher = createDecipheriv("aes-256-gcm", key, encrypted.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(encrypted.subarray(-AUTH_TAG_BYTES));
  decipher.setAAD(Buffer.from(associatedData));
  const plaintext = decipher.update(encrypted.subarray(NONCE_BYTES, -AUTH_TAG_BYTES));
  try {
    decipher.final();
  } catch {
    return undefined;
  }
  return plaintext;
}
