import { createWriteStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import Papa from "papaparse";
import { formatEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { PROJECT_ROOT } from "./measure.ts";

type PublicDatasetName = "aci-bench" | "medical-abstracts";

export function readPublicRows(datasetName: PublicDatasetName): { text: string; split?: string; label?: string }[] {
  const csv = readFileSync(join(PROJECT_ROOT, "../shared/data", datasetName, "notes.csv"), "utf8");
  return Papa.parse<{ text: string }>(csv, { header: true, skipEmptyLines: true }).data;
}

export function readPublicTexts(datasetName: PublicDatasetName): string[] {
  return readPublicRows(datasetName).map(({ text }) => text);
}

/** Writes notes of at least `noteLength` characters, each a random sequence of real clinical sentences, and their admissions. */
export async function writeLargeExtract(
  directory: string,
  noteCount: number,
  noteLength = 25_000,
): Promise<[notesPath: string, admissionsPath: string]> {
  const sentences = [...readPublicTexts("aci-bench"), ...readPublicTexts("medical-abstracts")].flatMap((text) =>
    text.replaceAll('"', '""').split(/(?<=\.\s)/),
  );
  const random = new SeededRandom("bench");
  const admissionLines = ["encounter_id,patient_id,admit_time,discharge_time,age,icd10\n"];

  /** Also fills `admissionLines`. */
  function* generateNoteLines() {
    yield "note_id,patient_id,encounter_id,text\n";
    let patientNumber = 0;
    let admissionDay = 0;
    for (let index = 0; index < noteCount; index++) {
      const isReturningPatient = index > 0 && random.nextBoolean(0.3);
      if (isReturningPatient) admissionDay += random.nextInteger(8, 35);
      else {
        patientNumber++;
        admissionDay = random.nextInteger(16_000, 19_000);
      }
      const admitted = `${formatEpochDay(admissionDay)} 10:00`;
      const discharged = `${formatEpochDay(admissionDay + 6)} 12:00`;
      const diagnosis = random.nextBoolean(0.98) ? "F33.2" : "I10";
      admissionLines.push(`e${index},p${patientNumber},${admitted},${discharged},40,${diagnosis}\n`);
      let text = "";
      while (text.length < noteLength) text += random.pick(sentences);
      yield `n${index},p${patientNumber},e${index},"${text}"\n`;
    }
  }

  const notesPath = join(directory, "notes.csv");
  const admissionsPath = join(directory, "admissions.csv");
  // Flushing now keeps the write-back of this file out of the timings.
  await pipeline(generateNoteLines, createWriteStream(notesPath, { flush: true }));
  await pipeline(admissionLines, createWriteStream(admissionsPath));
  return [notesPath, admissionsPath];
}
