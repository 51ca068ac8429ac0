// A hospital with a steady flow of discharges, whose readmissions depend mostly on the patients' history.
import { formatEpochDay, toEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";
import { FILLER_WORDS } from "./notes.ts";

/** The Monday on which week 0 starts. The study's own data ends the day before. */
export const FIRST_WEEK_DAY = toEpochDay("2025-01-06");
const DEVELOPMENT_DAYS = 500;
const NEW_PATIENTS_PER_DAY = 1.2;

export interface SimulatedDischarge {
  /** Negative in the study's own data. */
  week: number;
  dischargeDay: number;
  isReadmitted: boolean;
  stay: ReturnType<typeof createStayRow>;
  note: ReturnType<typeof createNoteRow>;
}

export function createStayRow(encounter_id: string, patient_id: string, admissionDay: number, dischargeDay: number) {
  return {
    encounter_id,
    patient_id,
    admit_time: formatEpochDay(admissionDay),
    discharge_time: formatEpochDay(dischargeDay),
    age: "40",
    payer: "Commercial",
    icd10: "F33.2",
    discharge_disposition: "Home",
  };
}

export function createNoteRow(
  { encounter_id, patient_id, discharge_time }: ReturnType<typeof createStayRow>,
  text: string,
) {
  return {
    note_id: `n-${encounter_id}`,
    encounter_id,
    patient_id,
    filed: discharge_time,
    note_type: "Discharge summary",
    text,
  };
}

function* simulatePatient(random: SeededRandom, patientId: string, firstDay: number): Generator<SimulatedDischarge> {
  const age = String(random.nextInteger(20, 60));
  const payer = random.pick(["Medicaid", "Commercial"]);
  const hasPersonalityDisorder = random.nextBoolean(0.3);
  for (let stayIndex = 0, admissionDay = firstDay; ; stayIndex++) {
    const dischargeDay = admissionDay + random.nextInteger(2, 16);
    const leftAgainstAdvice = random.nextBoolean(0.15);
    const isHomeless = random.nextBoolean(0.3);
    const logOdds =
      -2.4 +
      0.5 * Math.min(stayIndex, 3) +
      1.3 * Number(leftAgainstAdvice) +
      0.6 * Number(hasPersonalityDisorder) +
      0.9 * Number(isHomeless);
    const isReadmitted = random.nextBoolean(sigmoid(logOdds));
    const stay = {
      ...createStayRow(`${patientId}-${stayIndex}`, patientId, admissionDay, dischargeDay),
      age,
      payer,
      icd10: hasPersonalityDisorder ? "F33.2 F60.3" : "F33.2",
      discharge_disposition: leftAgainstAdvice ? "AMA" : "Home",
    };
    const words = [isHomeless ? "homeless" : "housed", ...Array.from({ length: 8 }, () => random.pick(FILLER_WORDS))];
    const week = Math.floor((dischargeDay - FIRST_WEEK_DAY) / 7);
    yield { week, dischargeDay, isReadmitted, stay, note: createNoteRow(stay, `${words.join(" ")}.`) };
    if (!isReadmitted && random.nextBoolean(0.7)) return;
    admissionDay = dischargeDay + (isReadmitted ? random.nextInteger(2, 30) : random.nextInteger(31, 200));
  }
}

/** Returns every discharge up to the end of week `weekCount` - 1, about two a day. */
export function simulateWeeklyHospital(weekCount: number, seed = 0): SimulatedDischarge[] {
  const random = new SeededRandom("weekly hospital", seed);
  const dayCount = DEVELOPMENT_DAYS + 7 * weekCount;
  return Array.from({ length: Math.round(dayCount * NEW_PATIENTS_PER_DAY) }, (_, index) => {
    const firstDay = FIRST_WEEK_DAY - DEVELOPMENT_DAYS + random.nextInteger(0, dayCount);
    return [...simulatePatient(random, `p${index}`, firstDay)];
  })
    .flat()
    .filter(({ week }) => week < weekCount);
}

export function toExtract(discharges: SimulatedDischarge[]) {
  return { "admissions.csv": discharges.map(({ stay }) => stay), "notes.csv": discharges.map(({ note }) => note) };
}
