import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { formatEpochDay } from "../../lib/calendar.ts";
import { ensureDirectory } from "../../lib/file-system.ts";
import { SeededRandom } from "../../lib/random.ts";
import { generateNote } from "./synthetic-note.ts";
import { generatePatientStays } from "./synthetic-patient.ts";

export const SAMPLE_PATIENT_COUNT = 640;
/** As in a real extract, a few stays have no note. */
const MISSING_NOTE_PROBABILITY = 0.02;

/** Returns the synthetic extract's rows. Each patient has a separate seed, so a smaller sample is a prefix of a larger one. */
export function generateSampleTables(patientCount = SAMPLE_PATIENT_COUNT) {
  const notes = [];
  const admissions = [];
  for (let patientNumber = 1; patientNumber <= patientCount; patientNumber++) {
    const random = new SeededRandom("sample", patientNumber);
    const sampleTimestamp = (day: number, minHour: number, maxHour: number) =>
      `${formatEpochDay(day)} ${random.nextInteger(minHour, maxHour)}:${random.nextInteger(10, 59)}`;
    for (const stay of generatePatientStays(patientNumber, random)) {
      const ids = { encounter_id: stay.encounterId, patient_id: stay.patientId };
      admissions.push({
        ...ids,
        site: stay.site,
        admit_time: sampleTimestamp(stay.admissionDay, 10, 23),
        discharge_time: sampleTimestamp(stay.dischargeDay, 10, 15),
        died_in_hospital: 0,
        discharge_disposition: stay.isAgainstAdvice ? "Against medical advice" : "Home",
        age: stay.age,
        sex: stay.sex,
        payer: stay.payer,
        icd10: stay.diagnosis.code,
      });
      if (random.nextBoolean(MISSING_NOTE_PROBABILITY)) continue;
      notes.push({
        note_id: `${stay.encounterId}-note`,
        ...ids,
        filed: sampleTimestamp(stay.dischargeDay, 16, 20),
        text: generateNote(stay, random),
      });
    }
  }
  return { notes, admissions };
}

/** Writes notes.csv and admissions.csv into `outputDirectory`, and returns their paths. */
export async function writeSampleFiles(outputDirectory: string, patientCount?: number): Promise<string[]> {
  ensureDirectory(outputDirectory);
  const paths: string[] = [];
  for (const [tableName, rows] of Object.entries(generateSampleTables(patientCount))) {
    const path = join(outputDirectory, `${tableName}.csv`);
    await writeFile(path, stringify(rows, { header: true }));
    paths.push(path);
  }
  return paths;
}
