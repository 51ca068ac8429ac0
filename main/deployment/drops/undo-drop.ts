import type { Database } from "../../storage/study.ts";
import { deleteBatch, getBatch, listBatches } from "../scoring/batch-repository.ts";
import { admissionCoverageCache } from "./study-coverage.ts";

export interface UndoDropResult {
  listNumber: number;
  /** The lists that were scored while the drop's admissions were in the history. */
  laterListNumbers: number[];
}

/** Throws if there is no list `listNumber`. */
export function listLaterListNumbers(db: Database, listNumber: number): number[] {
  getBatch(db, listNumber);
  return listBatches(db)
    .map(({ number }) => number)
    .filter((number) => number > listNumber)
    .toReversed();
}

/** Deletes a list, and the records that its drop added to the history. Recorded contacts and remembered values remain. */
export function undoDrop(db: Database, listNumber: number): UndoDropResult {
  return db
    .transaction(() => {
      const laterListNumbers = listLaterListNumbers(db, listNumber);
      deleteBatch(db, listNumber);
      admissionCoverageCache.persist(db);
      return { listNumber, laterListNumbers };
    })
    .immediate();
}
