import { deleteUnreferencedFiles } from "../classify/run-repository.ts";
import { truncateWriteAheadLog } from "../storage/database.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Study } from "../storage/study.ts";
import { pendingErasureSerializer } from "./maintenance-serializers.ts";

/** A removal's audit detail. It is set from the commit of the deletion until no file holds the deleted data. */
export const pendingErasureSetting = defineSetting("erasing", pendingErasureSerializer);

const READER_TIMEOUT_MS = 500;

/**
 * Removes deleted data from the study's files: unreferenced weight files and old database pages. Returns false if a
 * reader, such as an export, still uses those pages.
 */
export function eraseDeletedData(study: Study): boolean {
  deleteUnreferencedFiles(study);
  const isErased = truncateWriteAheadLog(study.db, READER_TIMEOUT_MS);
  if (isErased) pendingErasureSetting.remove(study.db);
  return isErased;
}
