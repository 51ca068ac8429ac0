import { PENDING_JOBS_FILE, type StudyCredentials, EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import { type PendingJob, pendingJobsSerializer } from "./job-serializers.ts";

/**
 * A study's pending jobs, in order. They are in an encrypted file of their own, because a running import can hold the
 * database's write lock for minutes.
 */
export class PendingJobStore {
  readonly #fileStore: EncryptedFileStore;

  constructor(credentials: StudyCredentials) {
    this.#fileStore = new EncryptedFileStore(credentials, ".");
  }

  read(): PendingJob[] {
    return this.#fileStore.readDiscardableValue(PENDING_JOBS_FILE, pendingJobsSerializer, "pending jobs") ?? [];
  }

  update(transform: (pendingJobs: PendingJob[]) => PendingJob[]): void {
    const pendingJobs = transform(this.read());
    if (pendingJobs.length === 0) this.clear();
    else this.#fileStore.writeValue(PENDING_JOBS_FILE, pendingJobsSerializer, pendingJobs);
  }

  clear(): void {
    this.#fileStore.remove(PENDING_JOBS_FILE);
  }
}
