import { createReadStream, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { Readable } from "node:stream";
import iconv from "iconv-lite";
import { getErrorCode, UserError } from "../../lib/errors.ts";
import { formatBytes, formatList } from "../../lib/format.ts";
import { isStudyDirectory } from "../../storage/study-directory.ts";
import { RecordRejectedError, toRejection } from "../import-issue.ts";
import type { ImportOptions } from "../import-options.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { stripInvisibleCharacters } from "../parsing/cell-values.ts";
import { decompressGzip, openZip, readZipEntry } from "./archives.ts";
import { assignDirectoryNoteIds } from "./document-ids.ts";

/** One input file: plain, gzipped, or in a ZIP archive. */
export interface SourceFile {
  /** Its path from the imported directory down, with "/" as the separator. */
  name: string;
  /** Its base name without extensions. */
  stem: string;
  /** The note's ID if the file is a document: its stem, prefixed by its directories if those distinguish it. */
  noteId: string;
  /** The name of its directory, if that holds one patient's documents. */
  patientDirectory?: string;
  /** In lower case, with its dot, and ignoring ".gz". */
  extension: string;
  /** For a gzipped file, the compressed size. */
  sizeBytes: number;
  /** Set only for an uncompressed file on disk, which allows random access. */
  path?: string;
  /** Yields the uncompressed content. The amounts passed to `onRead` add up to `sizeBytes`. */
  readChunks(onRead?: (byteCount: number) => void): AsyncIterable<Buffer>;
}

type OpenContent = () => Promise<never> | AsyncIterable<Buffer> | Buffer[];

/** Hidden, metadata and lock files of operating systems and Office. */
const IGNORED_FILE_NAME = /(^|\/)(\.|~\$|thumbs\.db$|desktop\.ini$|__macosx)/i;
/** Larger chunks are no faster, and add about 30 MB to the peak memory of a large import. */
const CHUNK_BYTES = 2 ** 18;

function createSourceFile(rawName: string, sizeBytes: number, openContent: OpenContent, path?: string): SourceFile {
  const name = stripInvisibleCharacters(rawName);
  const isGzipped = /\.gz$/i.test(name);
  const uncompressedName = isGzipped ? name.slice(0, -".gz".length) : name;
  const extension = extname(uncompressedName);
  const stem = basename(uncompressedName, extension);
  async function* readRawChunks(onRead?: (byteCount: number) => void) {
    for await (const chunk of await openContent()) {
      onRead?.(chunk.length);
      yield chunk;
    }
  }
  return {
    name,
    stem,
    noteId: stem,
    extension: extension.toLowerCase(),
    sizeBytes,
    path: isGzipped ? undefined : path,
    readChunks: isGzipped
      ? (onRead) => decompressGzip(Readable.from(readRawChunks(onRead), { highWaterMark: 1 }))
      : readRawChunks,
  };
}

/** Returns a file that throws `error` when it is read, so that a listing error is reported like any read error. */
function createUnreadableFile(name: string, error: unknown): SourceFile {
  // With an unsupported extension, it would be rejected for that instead.
  return { ...createSourceFile(name, 0, () => Promise.reject(toRejection(error))), extension: ".csv" };
}

function checkDocumentSize(sizeBytes: number): void {
  if (sizeBytes <= IMPORT_LIMITS.maxDocumentBytes) return;
  throw new RecordRejectedError(
    "too long",
    `The file is over the limit of ${formatBytes(IMPORT_LIMITS.maxDocumentBytes)} for its kind. CSV and JSON Lines have none.`,
  );
}

export async function readWholeFile(source: SourceFile): Promise<Buffer> {
  checkDocumentSize(source.sizeBytes);
  const chunks: Buffer[] = [];
  let totalBytes = 0;
  for await (const chunk of source.readChunks()) {
    totalBytes += chunk.length;
    checkDocumentSize(totalBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Every file under some paths, once each, in a deterministic order. Archives stay open until it is disposed. */
export class SourceFileSet implements Disposable {
  readonly files: SourceFile[] = [];
  readonly #visitedPaths = new Set<string>();
  readonly #openArchives = new DisposableStack();

  static async open(paths: string[]): Promise<SourceFileSet> {
    const sources = new SourceFileSet();
    for (const path of paths) await sources.#addPath(realpathSync(path), basename(path));
    assignDirectoryNoteIds(sources.files);
    return sources;
  }

  async #addPath(path: string, name: string): Promise<void> {
    if (this.#visitedPaths.has(path)) return;
    this.#visitedPaths.add(path);
    const stats = statSync(path);
    if (stats.isDirectory()) return this.#addDirectory(path, name);
    // Opening a stream costs more than reading one note.
    const isSmall = stats.isFile() && stats.size <= CHUNK_BYTES;
    const openContent = () => (isSmall ? [readFileSync(path)] : createReadStream(path, { highWaterMark: CHUNK_BYTES }));
    return this.#addFile(createSourceFile(name, stats.size, openContent, path), 0);
  }

  async #addDirectory(path: string, name: string): Promise<void> {
    if (isStudyDirectory(path)) return;
    const children = readdirSync(path, { withFileTypes: true }).sort((first, second) =>
      first.name < second.name ? -1 : 1,
    );
    for (const child of children) {
      if (IGNORED_FILE_NAME.test(child.name)) continue;
      const childPath = join(path, child.name);
      const childName = `${name}/${child.name}`;
      try {
        await this.#addPath(child.isSymbolicLink() ? realpathSync(childPath) : childPath, childName);
      } catch (error) {
        if (!getErrorCode(error)) throw error;
        this.files.push(createUnreadableFile(childName, error));
      }
    }
  }

  /** `archiveDepth` is the number of archives that contain `source`. */
  async #addFile(source: SourceFile, archiveDepth: number): Promise<void> {
    if (source.extension !== ".zip") {
      this.files.push(source);
      return;
    }
    try {
      if (archiveDepth > IMPORT_LIMITS.maxArchiveDepth)
        throw new RecordRejectedError(
          "too long",
          "The archive lies too deep within other archives. Unpack it yourself.",
        );
      const { archive, entries } = await openZip(source.path ?? (await readWholeFile(source)));
      this.#openArchives.defer(() => archive.close());
      for (const entry of entries.sort((first, second) => (first.fileName < second.fileName ? -1 : 1))) {
        const entryName = entry.fileName.replace(/^\.\//, "");
        if (IGNORED_FILE_NAME.test(entryName)) continue;
        const entryFile = createSourceFile(`${source.name}/${entryName}`, entry.uncompressedSize, () =>
          readZipEntry(archive, entry),
        );
        await this.#addFile(entryFile, archiveDepth + 1);
      }
    } catch (error) {
      this.files.push(createUnreadableFile(source.name, error));
    }
  }

  [Symbol.dispose](): void {
    this.#openArchives.dispose();
  }
}

/** Opens the files of an import or a preview. Throws a UserError if `encoding` is unknown or `paths` contain no file. */
export async function openImportSources({ paths, encoding }: ImportOptions): Promise<SourceFileSet> {
  if (encoding !== undefined && !iconv.encodingExists(encoding)) {
    throw new UserError(
      "invalid_argument",
      `The text encoding (--encoding) must be a known one, such as utf-8, utf-16 or windows-1252; got "${String(encoding)}".`,
    );
  }
  const sources = await SourceFileSet.open(paths);
  if (sources.files.length === 0) throw new UserError("not_found", `There are no files in ${formatList(paths)}.`);
  return sources;
}
