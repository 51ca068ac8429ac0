// The per-note work of a cohort build. It needs neither labels nor the database, so it can run on any thread.
import { defineWorkerModule } from "../lib/thread-pool.ts";
import { decodeText } from "../storage/text-encoding.ts";
import { leakagePassagesSerializer } from "./cohort-serializers.ts";
import { createPassageFinder, type LeakageSearch } from "./leakage/search.ts";
import { computeMinHashSignature, type MinHashSignature } from "./near-duplicates.ts";

export interface NoteScanTask {
  notes: {
    encodedText: Uint8Array;
    dischargeDay: number | null;
    /** Whether the text's signature is already stored, from a scan with another discharge day or search. */
    hasSignature: boolean;
  }[];
  search: LeakageSearch;
}

export interface NoteScanResult {
  /** The possible leakage passages, in their stored form. */
  passagesJson: string;
  signature: MinHashSignature | undefined;
}

export function scanNotes({ notes, search }: NoteScanTask): NoteScanResult[] {
  const findPassages = createPassageFinder(search);
  return notes.map(({ encodedText, dischargeDay, hasSignature }) => {
    const text = decodeText(encodedText);
    return {
      passagesJson: JSON.stringify(leakagePassagesSerializer.serialize(findPassages(text, dischargeDay))),
      signature: hasSignature ? undefined : computeMinHashSignature(text),
    };
  });
}

export default defineWorkerModule(import.meta.filename, { scanNotes });
