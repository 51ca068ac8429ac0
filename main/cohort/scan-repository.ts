// The tables `signature` and `passage_scan`. They cache each text's scan, so that only the first build reads every note.
import type { Database } from "../storage/study.ts";
import type { MinHashSignature } from "./near-duplicates.ts";
import type { NoteScanResult } from "./scan-worker.ts";

export interface NoteScan extends NoteScanResult {
  bodyId: number;
  dischargeDay: number | null;
}

/** A text's passages depend on the discharge day, because dates after it are evidence of leakage. */
export function getScanKey(bodyId: number, dischargeDay: number | null): string {
  return `${bodyId} ${dischargeDay ?? ""}`;
}

export function deleteScansOfOtherSearches(db: Database, searchHash: string): void {
  db.prepare("DELETE FROM passage_scan WHERE search != :searchHash").run({ searchHash });
}

/** Returns the stored passages as JSON, by `getScanKey`. */
export function loadPassageScans(db: Database): Map<string, string> {
  const select = db.prepare<[], [number, number | null, string]>("SELECT body_id, day, passages FROM passage_scan");
  const rows = select.raw().all();
  return new Map(rows.map(([bodyId, dischargeDay, passagesJson]) => [getScanKey(bodyId, dischargeDay), passagesJson]));
}

/** Returns the stored signatures by body id. */
export function loadSignatures(db: Database): Map<number, MinHashSignature> {
  const rows = db.prepare<[], [number, Uint8Array]>("SELECT body_id, bins FROM signature").raw().all();
  return new Map(
    rows.map(([bodyId, bytes]) => [
      bodyId,
      new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length / Uint16Array.BYTES_PER_ELEMENT),
    ]),
  );
}

/** Saves `scans` in one transaction. */
export function insertScans(db: Database, searchHash: string, scans: NoteScan[]): void {
  const insertSignature = db.prepare("INSERT OR IGNORE INTO signature (body_id, bins) VALUES (:bodyId, :bins)");
  const insertPassages = db.prepare(`
    INSERT INTO passage_scan (body_id, day, search, passages) VALUES (:bodyId, :dischargeDay, :searchHash, :passagesJson)`);
  db.transaction(() => {
    for (const { bodyId, dischargeDay, passagesJson, signature } of scans) {
      insertPassages.run({ bodyId, dischargeDay, searchHash, passagesJson });
      if (signature) insertSignature.run({ bodyId, bins: new Uint8Array(signature.buffer) });
    }
  })();
}
