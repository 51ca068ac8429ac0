import { WordCounter } from "../../classify/linear/word-counter.ts";
import { defineWorkerModule } from "../../lib/thread-pool.ts";

/** Returns each word's document frequency, where an element of `patientTexts` is all the text of one patient. */
export function countPatientsByWord(patientTexts: string[]): Map<string, number> {
  const counter = new WordCounter();
  for (const text of patientTexts) counter.addText(text);
  const { rowOffsets, columns } = counter.getMatrix();
  const patientCounts = new Int32Array(counter.vocabulary.length);
  for (const column of columns.subarray(0, rowOffsets.at(-1))) patientCounts[column]!++;
  return new Map(counter.vocabulary.map((word, column) => [word, patientCounts[column]!]));
}

export default defineWorkerModule(import.meta.filename, { countPatientsByWord });
