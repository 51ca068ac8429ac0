import { defineWorkerModule, ThreadPool } from "../../lib/thread-pool.ts";
import {
  EncryptedFileStore,
  type StudyCredentials,
  type WritableFileContent,
} from "../../storage/encrypted-file-store.ts";

interface WriteRequest {
  directory: string;
  /** Structured cloning turns a Buffer into a Uint8Array. */
  key: Uint8Array;
  name: string;
  content: WritableFileContent;
}

function writeEncryptedFile({ directory, key, name, content }: WriteRequest): void {
  new EncryptedFileStore({ directory, key: Buffer.from(key) }).write(name, content);
}

const writerModule = defineWorkerModule(import.meta.filename, { writeEncryptedFile, warmUp: (_input: null) => {} });
export default writerModule;

/** Encrypts and writes a study's files on a worker thread, so that the main thread can keep the GPU's queue full. */
export class BackgroundFileWriter implements AsyncDisposable {
  readonly #credentials: StudyCredentials;
  readonly #threadPool = new ThreadPool(writerModule, 1);
  #lastTask: Promise<void> = Promise.resolve();

  constructor({ directory, key }: StudyCredentials) {
    this.#credentials = { directory, key };
  }

  /** Starts the thread now, to keep its start-up out of the first write. That write reports a failed start. */
  startThread(): void {
    this.#lastTask = this.#lastTask.then(() => this.#threadPool.run("warmUp", null));
    this.#lastTask.catch(() => {});
  }

  /**
   * Resolves once the file is on disk. Writes run in call order, and all fail after one has failed.
   * Arrays in shared memory are not copied, so they must not change until then.
   */
  async writeFile(name: string, content: WritableFileContent): Promise<void> {
    const request = { ...this.#credentials, name, content };
    this.#lastTask = this.#lastTask.then(() => this.#threadPool.run("writeEncryptedFile", request));
    await this.#lastTask;
  }

  /** Waits for pending writes. Their errors go to the callers of `writeFile`. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.allSettled([this.#lastTask]);
    await this.#threadPool[Symbol.asyncDispose]();
  }
}
