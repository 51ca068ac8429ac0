import { isUtf8 } from "node:buffer";
import { pipeline, type Readable } from "node:stream";
import { crc32, createGunzip } from "node:zlib";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { formatBytes } from "../../lib/format.ts";
import { RecordRejectedError } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";

/** The general-purpose flag of a ZIP entry whose name is in UTF-8. */
const UTF8_NAME_FLAG = 0x800;
const GUNZIP_CHUNK_BYTES = 2 ** 20;

/** Rejects a decompression bomb. */
function checkCompressionRatio(compressedBytes: number, uncompressedBytes: number): void {
  const { smallArchiveBytes, maxCompressionRatio } = IMPORT_LIMITS;
  if (uncompressedBytes <= Math.max(smallArchiveBytes, compressedBytes * maxCompressionRatio)) return;
  throw new RecordRejectedError(
    "too long",
    `The archive expands to over ${maxCompressionRatio} times its size, which is the limit. Unpack it yourself if it is sound.`,
  );
}

export async function* decompressGzip(compressed: Readable): AsyncGenerator<Buffer> {
  const gunzip = createGunzip({ chunkSize: GUNZIP_CHUNK_BYTES });
  let uncompressedBytes = 0;
  // The iteration throws any error of the pipeline, so the callback has nothing to do.
  for await (const chunk of pipeline(compressed, gunzip, () => {}) as AsyncIterable<Buffer>) {
    uncompressedBytes += chunk.length;
    checkCompressionRatio(gunzip.bytesWritten, uncompressedBytes);
    yield chunk;
  }
}

interface ZipListing {
  archive: ZipFile;
  entries: Entry[];
  /** As the entries declare it. Reading an entry fails if it is longer. */
  uncompressedBytes: number;
}

/** Opens and lists an archive. Entries are read in memory, so that no patient text reaches a temporary directory. */
export async function openZip(pathOrBytes: string | Buffer): Promise<ZipListing> {
  const options = { lazyEntries: true, autoClose: false };
  const archive = await (typeof pathOrBytes === "string"
    ? yauzl.openPromise(pathOrBytes, options)
    : yauzl.fromBufferPromise(pathOrBytes, options));
  try {
    const entries = (await Array.fromAsync(archive.eachEntry())).filter(({ fileName }) => !fileName.endsWith("/"));
    // macOS and Linux write UTF-8 names without setting the flag.
    for (const entry of entries) {
      if (isUtf8(entry.fileNameRaw))
        entry.fileName = yauzl.getFileNameLowLevel(UTF8_NAME_FLAG, entry.fileNameRaw, entry.extraFields, false);
    }
    if (entries.some((entry) => entry.isEncrypted()))
      throw new RecordRejectedError("unreadable file", "The archive has a password. Unpack it yourself.");
    // Windows compresses large files with Deflate64, which zlib does not support.
    if (entries.some((entry) => !entry.canDecodeFileData()))
      throw new RecordRejectedError(
        "unreadable file",
        "The archive is packed by a method other than Deflate. Unpack it yourself.",
      );
    const uncompressedBytes = entries.reduce((sum, entry) => sum + entry.uncompressedSize, 0);
    checkCompressionRatio(archive.fileSize, uncompressedBytes);
    return { archive, entries, uncompressedBytes };
  } catch (error) {
    archive.close();
    throw error;
  }
}

/** Yields the entry's content and then verifies its CRC-32, which yauzl does not. */
export async function* readZipEntry(archive: ZipFile, entry: Entry): AsyncGenerator<Buffer> {
  let checksum = 0;
  for await (const chunk of (await archive.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32)
    throw new RecordRejectedError("unreadable file", "The archive is damaged. Copy it again.");
}

/** Opens a DOCX or XLSX file as a ZIP archive and checks its size, because its parser decompresses it all into memory. */
export async function openOfficeFile(bytes: Buffer): Promise<ZipListing> {
  const listing = await openZip(bytes);
  if (listing.uncompressedBytes <= IMPORT_LIMITS.maxOfficeFileBytes) return listing;
  throw new RecordRejectedError(
    "too long",
    `The file unpacks to over ${formatBytes(IMPORT_LIMITS.maxOfficeFileBytes)}, which is the limit. Save it as CSV.`,
  );
}
