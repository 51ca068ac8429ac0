import { createEncodedTextReader } from "../ingest/repositories/record-repository.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { chooseThreadCount, splitIntoBatches, ThreadPool } from "../lib/thread-pool.ts";
import type { Database } from "../storage/study.ts";
import type { EligibleRow } from "./assemble.ts";
import { leakagePassagesSerializer } from "./cohort-serializers.ts";
import type { LeakagePassage } from "./leakage/rule-matching.ts";
import { hashSearch, type LeakageSearch } from "./leakage/search.ts";
import type { MinHashSignature } from "./near-duplicates.ts";
import {
  deleteScansOfOtherSearches,
  getScanKey,
  insertScans,
  loadPassageScans,
  loadSignatures,
} from "./scan-repository.ts";
import scanWorker, { type NoteScanResult, type NoteScanTask, scanNotes } from "./scan-worker.ts";

function getRowScanKey({ note, dischargeDay }: EligibleRow): string {
  return getScanKey(note.body_id, dischargeDay);
}

function splitRowsIntoBatches(rows: EligibleRow[]): Iterable<EligibleRow[]> {
  return splitIntoBatches(rows, ({ note }) => note.length);
}

/**
 * Computes and caches the MinHash signature and the possible leakage passages of each row's unredacted text.
 * Call `scanMissing` or `scanMissingInParallel` before the getters.
 */
export class NoteScanner {
  readonly #db: Database;
  readonly #rows: EligibleRow[];
  readonly #search: LeakageSearch;
  readonly #searchHash: string;
  readonly #signaturesByBodyId: Map<number, MinHashSignature>;
  readonly #passagesJsonByKey: Map<string, string>;

  /** Deletes the cached passages of any other search. */
  constructor(db: Database, rows: EligibleRow[], search: LeakageSearch) {
    this.#db = db;
    this.#rows = rows;
    this.#search = search;
    this.#searchHash = hashSearch(search);
    deleteScansOfOtherSearches(db, this.#searchHash);
    this.#signaturesByBodyId = loadSignatures(db);
    this.#passagesJsonByKey = loadPassageScans(db);
  }

  /** Scans on the calling thread. */
  scanMissing(): void {
    for (const batch of splitRowsIntoBatches(this.#listUnscannedRows()))
      this.#saveResults(batch, scanNotes(this.#createTask(batch)));
  }

  /** Scans on worker threads. Each batch is saved as it finishes, so an interrupted build can resume. */
  async scanMissingInParallel(progress: ProgressReporter): Promise<void> {
    const rows = this.#listUnscannedRows();
    await using pool = new ThreadPool(scanWorker, chooseThreadCount(rows.length));
    progress.startPhase("Checking the notes", rows.length);
    const scannedBatches = pool.map("scanNotes", splitRowsIntoBatches(rows), (batch) => this.#createTask(batch));
    for await (const [batch, results] of scannedBatches) {
      this.#saveResults(batch, results);
      await progress.advance(batch.length);
    }
  }

  getSignature({ note }: EligibleRow): MinHashSignature {
    return this.#signaturesByBodyId.get(note.body_id)!;
  }

  getPassages(row: EligibleRow): LeakagePassage[] {
    return leakagePassagesSerializer.deserialize(JSON.parse(this.#passagesJsonByKey.get(getRowScanKey(row))!));
  }

  /** Returns one row for each missing scan, in storage order, so that each page is decrypted once. */
  #listUnscannedRows(): EligibleRow[] {
    const rowsByKey = new Map<string, EligibleRow>();
    for (const row of this.#rows) {
      const key = getRowScanKey(row);
      if (!this.#passagesJsonByKey.has(key)) rowsByKey.set(key, row);
    }
    return [...rowsByKey.values()].sort((a, b) => a.note.body_id - b.note.body_id);
  }

  #createTask(batch: EligibleRow[]): NoteScanTask {
    const readEncodedText = createEncodedTextReader(this.#db);
    const notes = batch.map(({ note, dischargeDay }) => ({
      encodedText: readEncodedText(note.body_id),
      dischargeDay,
      hasSignature: this.#signaturesByBodyId.has(note.body_id),
    }));
    return { notes, search: this.#search };
  }

  #saveResults(batch: EligibleRow[], results: NoteScanResult[]): void {
    const scans = batch.map(({ note, dischargeDay }, index) => ({
      bodyId: note.body_id,
      dischargeDay,
      ...results[index]!,
    }));
    insertScans(this.#db, this.#searchHash, scans);
    for (const { bodyId, dischargeDay, passagesJson, signature } of scans) {
      this.#passagesJsonByKey.set(getScanKey(bodyId, dischargeDay), passagesJson);
      if (signature) this.#signaturesByBodyId.set(bodyId, signature);
    }
  }
}
