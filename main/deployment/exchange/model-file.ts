// The container in which a model is sent to another site:
//
//   header    "Triptych model, format 1, salt <32 hex digits>\n"
//   records   each a 32-bit little-endian length and that many bytes of AES-256-GCM ciphertext
//   checksum  the SHA-256 of all the preceding bytes
//
// The checksum distinguishes corruption from a wrong passphrase. The authentication tags detect tampering.
import { createHash, createHmac, randomBytes } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { basename, dirname } from "node:path";
import { UserError } from "../../lib/errors.ts";
import { writeOutputFiles } from "../../lib/output-files.ts";
import { encrypt, tryDecrypt } from "../../storage/encryption.ts";
import { deriveKeyFromPassphrase } from "../../storage/key-file.ts";

const FORMAT_VERSION = 1;
/** The part of the header that every format version has. */
const VERSION_PATTERN = /^Triptych model, format (?<version>\d+)/;
const HEADER_PATTERN = /^Triptych model, format \d+, salt (?<salt>[\da-f]{32})\n/;
const MAX_HEADER_BYTES = 100;
const SALT_BYTES = 16;
const LENGTH_PREFIX_BYTES = 4;
const CHECKSUM_BYTES = 32;
const HASH_CHUNK_BYTES = 1 << 22;

export interface ModelFileReader extends Disposable {
  /** The SHA-256, in hex. */
  checksum: string;
  /** Decrypts each record on demand, and throws if the passphrase is wrong or the record fails authentication. */
  records: Iterator<Buffer>;
}

export function createNewerVersionError(path: string): UserError {
  return new UserError(
    "unsupported_version",
    `${path} was written by a newer Triptych. Receive it with that version or a later one.`,
  );
}

export function createAlteredFileError(path: string): UserError {
  return new UserError(
    "corrupt_data",
    `${path} has been altered since Triptych wrote it. Ask the sender for it again.`,
  );
}

/** Each record's key depends on its index and the file's salt, so a record cannot be reordered or copied from another file. */
function createRecordKeyDeriver(passphrase: string, saltHex: string): (recordIndex: number) => Buffer {
  const masterKey = deriveKeyFromPassphrase(passphrase, Buffer.from(saltHex, "hex"));
  return (recordIndex) =>
    createHmac("sha256", masterKey).update(`format ${FORMAT_VERSION}, record ${recordIndex}`).digest();
}

/** Returns the file's checksum, in hex. Throws if `path` exists. */
export async function writeModelFile(
  path: string,
  passphrase: string,
  records: Iterable<ArrayBufferView>,
): Promise<string> {
  const saltHex = randomBytes(SALT_BYTES).toString("hex");
  const deriveRecordKey = createRecordKeyDeriver(passphrase, saltHex);
  function* generateBody() {
    yield Buffer.from(`Triptych model, format ${FORMAT_VERSION}, salt ${saltHex}\n`);
    let recordIndex = 0;
    for (const { buffer, byteOffset, byteLength } of records) {
      const ciphertext = encrypt(deriveRecordKey(recordIndex++), new Uint8Array(buffer, byteOffset, byteLength));
      const lengthPrefix = Buffer.alloc(LENGTH_PREFIX_BYTES);
      lengthPrefix.writeUInt32LE(ciphertext.length);
      yield lengthPrefix;
      yield ciphertext;
    }
  }
  const hash = createHash("sha256");
  function* generateFile() {
    for (const chunk of generateBody()) {
      hash.update(chunk);
      yield chunk;
    }
    yield hash.copy().digest();
  }
  await writeOutputFiles(dirname(path), [{ relativePath: basename(path), content: generateFile() }]);
  return hash.digest("hex");
}

/** Returns fewer than `length` bytes at the end of the file. */
function readBytes(descriptor: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, offset));
}

function readHeader(descriptor: number, path: string): { byteLength: number; saltHex: string } {
  const prefix = readBytes(descriptor, 0, MAX_HEADER_BYTES).toString("latin1");
  if (Number(VERSION_PATTERN.exec(prefix)?.groups?.version) > FORMAT_VERSION) throw createNewerVersionError(path);
  const match = HEADER_PATTERN.exec(prefix);
  if (match?.groups?.salt) return { byteLength: match[0].length, saltHex: match.groups.salt };
  throw new UserError(
    "invalid_input",
    `${path} is not a Triptych model file, or its header is corrupt. Choose the file that was sent.`,
  );
}

/** Returns the checksum of the first `bodyLength` bytes, in hex, and throws if it differs from the stored one. */
function verifyChecksum(descriptor: number, bodyLength: number, path: string): string {
  const hash = createHash("sha256");
  for (let offset = 0; offset < bodyLength; offset += HASH_CHUNK_BYTES)
    hash.update(readBytes(descriptor, offset, Math.min(HASH_CHUNK_BYTES, bodyLength - offset)));
  const checksum = hash.digest("hex");
  if (readBytes(descriptor, bodyLength, CHECKSUM_BYTES).toString("hex") === checksum) return checksum;
  throw new UserError(
    "corrupt_data",
    `${path} is corrupt, truncated or altered: its checksum does not match. Copy it again from the sender.`,
  );
}

/** Verifies the header and the checksum before it returns. */
export function openModelFile(path: string, passphrase: string): ModelFileReader {
  const descriptor = openSync(path, "r");
  using resources = new DisposableStack();
  resources.defer(() => closeSync(descriptor));
  const header = readHeader(descriptor, path);
  const bodyLength = fstatSync(descriptor).size - CHECKSUM_BYTES;
  const checksum = verifyChecksum(descriptor, bodyLength, path);
  const deriveRecordKey = createRecordKeyDeriver(passphrase, header.saltHex);

  function* readRecords() {
    for (let offset = header.byteLength, recordIndex = 0; offset < bodyLength; recordIndex++) {
      const length = readBytes(descriptor, offset, LENGTH_PREFIX_BYTES).readUInt32LE();
      offset += LENGTH_PREFIX_BYTES;
      if (offset + length > bodyLength) throw createAlteredFileError(path);
      const plaintext = tryDecrypt(deriveRecordKey(recordIndex), readBytes(descriptor, offset, length));
      // Once the first record has been decrypted, the passphrase is known to be correct.
      if (!plaintext && recordIndex > 0) throw createAlteredFileError(path);
      if (!plaintext) {
        throw new UserError(
          "permission_denied",
          `The passphrase is wrong for ${path}, or the file has been altered. Enter the passphrase that the sender chose.`,
        );
      }
      yield plaintext;
      offset += length;
    }
  }
  const readerResources = resources.move();
  return { checksum, records: readRecords(), [Symbol.dispose]: () => readerResources.dispose() };
}
