import { formatEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";
import { FILLER_WORDS } from "./notes.ts";

/** In days since 1970-01-01. */
const FIRST_DAY = 18_000;
const RELAPSE_PROBABILITY = 0.4;

/** Yields one patient's stays. Each is followed by a readmission with a probability of its true risk. */
function* simulatePatient(random: SeededRandom, site: string, patient_id: string, textSignal: number) {
  const hasPersonalityDisorder = random.nextBoolean(0.3);
  const hasMedicaid = random.nextBoolean(0.5);
  const age = random.nextInteger(20, 60);
  let admissionDay = FIRST_DAY + random.nextInteger(0, 900);
  for (let stayIndex = 0, isReadmitted = true; isReadmitted; stayIndex++) {
    const leftAgainstAdvice = random.nextBoolean(0.15);
    const mentionsRelapse = random.nextBoolean(RELAPSE_PROBABILITY);
    const dischargeDay = admissionDay + random.nextInteger(2, 9);
    const codedLogOdds =
      -1.8 + 0.9 * Number(hasPersonalityDisorder) + 0.9 * Number(leftAgainstAdvice) + 0.5 * Number(hasMedicaid);
    const risk = sigmoid(codedLogOdds + 1.2 * textSignal * (Number(mentionsRelapse) - RELAPSE_PROBABILITY));
    const ids = { encounter_id: `${patient_id}-${stayIndex}`, patient_id };
    const words = [
      mentionsRelapse ? "relapse" : "stable",
      ...Array.from({ length: 8 }, () => random.pick(FILLER_WORDS)),
    ];
    if (hasPersonalityDisorder) words.push("borderline");
    if (leftAgainstAdvice) words.push("absconded");
    yield {
      stay: {
        ...ids,
        site,
        admit_time: formatEpochDay(admissionDay),
        discharge_time: formatEpochDay(dischargeDay),
        age,
        payer: hasMedicaid ? "Medicaid" : "Commercial",
        race: random.pick(["White", "Black"]),
        icd10: hasPersonalityDisorder ? "F33.2 F60.3" : "F33.2",
        discharge_disposition: leftAgainstAdvice ? "AMA" : "Home",
      },
      note: { note_id: `n-${ids.encounter_id}`, ...ids, text: `${words.join(" ")}.` },
      truth: { risk, coded: sigmoid(codedLogOdds) },
    };
    isReadmitted = random.nextBoolean(risk);
    admissionDay = dischargeDay + random.nextInteger(3, 25);
  }
}

/**
 * Generates at least the given number of synthetic stays at each site, each with a note. The risk depends on coded fields,
 * which the note restates, and on whether the note says "relapse", whose effect is scaled by `text`.
 * `truth` maps each note id to its true risk, and to the risk from the coded fields alone.
 */
export function simulateHospitals(stayCountBySite: Record<string, number>, { seed = 0, text: textSignal = 1 } = {}) {
  const random = new SeededRandom("hospitals", seed);
  const records = Object.entries(stayCountBySite).flatMap(([site, stayCount]) => {
    const siteRecords = [];
    for (let patientIndex = 0; siteRecords.length < stayCount; patientIndex++)
      siteRecords.push(...simulatePatient(random, site, `${site}-p${patientIndex}`, textSignal));
    return siteRecords;
  });
  // This stay of another patient moves the data end date, so that every discharge has a complete follow-up.
  const finalStay = {
    ...records[0]!.stay,
    encounter_id: "last",
    patient_id: "last",
    admit_time: formatEpochDay(FIRST_DAY + 1500),
    discharge_time: formatEpochDay(FIRST_DAY + 1501),
  };
  const stays = [...records.map(({ stay }) => stay), finalStay];
  const notes = records.map(({ note }) => note);
  const truth = new Map(records.map((record) => [record.note.note_id, record.truth]));
  return { stays, notes, truth, files: { "admissions.csv": stays, "notes.csv": notes } };
}
