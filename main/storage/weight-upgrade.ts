import { ignoreExpectedErrors } from "../lib/errors.ts";
import { EncryptedFileStore, type StudyCredentials } from "./encrypted-file-store.ts";
import { tryAcquireJobLock } from "./locks.ts";

/** From this study format on, each encrypted file is authenticated together with its name. */
export const FIRST_NAME_BOUND_FORMAT = 8;

/**
 * Rewrites each weight file of an upgraded study, atomically, so that it is bound to its name. A file that this skips,
 * because of damage, a full disk, a kill or another process's job, is as readable as it was.
 */
export function bindWeightFilesToNames(credentials: StudyCredentials): void {
  using jobLock = tryAcquireJobLock(credentials.directory);
  if (!jobLock) return;
  const store = new EncryptedFileStore(credentials);
  for (const name of store.listFiles()) ignoreExpectedErrors(() => store.copyTo(store, name));
}
