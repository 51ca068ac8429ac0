// Simulates the sample study's patients. Changing the order of the random draws changes the whole sample.
import { toEpochDay } from "../../lib/calendar.ts";
import type { SeededRandom } from "../../lib/random.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import { SYNTHETIC_PREFIX } from "../../storage/synthetic-data-repository.ts";

export type ClinicalPresentation = "depression" | "mania" | "psychosis";

interface SyntheticDiagnosis {
  /** ICD-10. */
  code: string;
  name: string;
  presentation: ClinicalPresentation;
}

const ELIGIBLE_DIAGNOSES: SyntheticDiagnosis[] = [
  { code: "F33.2", name: "Major depressive disorder, recurrent, severe", presentation: "depression" },
  { code: "F32.2", name: "Major depressive disorder, single episode, severe", presentation: "depression" },
  { code: "F31.4", name: "Bipolar I disorder, depressed, severe", presentation: "depression" },
  { code: "F31.2", name: "Bipolar I disorder, manic, with psychotic features", presentation: "mania" },
  { code: "F20.0", name: "Paranoid schizophrenia", presentation: "psychosis" },
  { code: "F25.0", name: "Schizoaffective disorder, bipolar type", presentation: "psychosis" },
];
/** Outside the default diagnoses, so that the sample's cohort has exclusions. */
const INELIGIBLE_DIAGNOSIS: SyntheticDiagnosis = {
  code: "F43.1",
  name: "Post-traumatic stress disorder",
  presentation: "depression",
};

/**
 * The keys name phrase lists in resources/sample/phrases.json. `logOddsRatio` is the effect on readmission, and `level`
 * says whether the factor is drawn once per patient or for each stay. Together they give models a test AUROC near 0.7, as
 * in published studies.
 */
const RISK_FACTORS = {
  // Described in the hospital course, so the plain summary has them.
  response: { prevalence: 0.35, logOddsRatio: 1, level: "stay" },
  aftercare: { prevalence: 0.3, logOddsRatio: 0.8, level: "stay" },
  // Described in the social history and the mental status, so the risk factor summary has them.
  substance: { prevalence: 0.35, logOddsRatio: 0.8, level: "patient" },
  housing: { prevalence: 0.2, logOddsRatio: 0.6, level: "patient" },
  support: { prevalence: 0.35, logOddsRatio: 0.5, level: "patient" },
  content: { prevalence: 0.25, logOddsRatio: 0.7, level: "stay" },
  // Described in the history, so the timeline summary has them.
  past: { prevalence: 0.3, logOddsRatio: 0.8, level: "patient" },
  adherence: { prevalence: 0.4, logOddsRatio: 0.9, level: "stay" },
} as const;
export type SyntheticRiskFactor = keyof typeof RISK_FACTORS;
const BASELINE_LOG_ODDS = -3.8;
/** The effects of the coded fields, so that the history model has a signal too. */
const CODED_LOG_ODDS_RATIOS = { againstAdvice: 0.9, psychosis: 0.6, priorStay: 0.5 };
/** Among the patients who respond poorly. */
const AGAINST_ADVICE_PROBABILITY = 0.3;

const NORTH_SITE = "Synthetic North";
const SOUTH_SITE = "Synthetic South";
const SOUTH_PATIENT_PROBABILITY = 0.42;
/** The probability that a stay is not at the patient's usual site. */
const OTHER_SITE_PROBABILITY = 0.06;
const INELIGIBLE_DIAGNOSIS_PROBABILITY = 0.04;
/** The probability of an admission after the readmission window, given none within it. */
const LATER_ADMISSION_PROBABILITY = 0.25;
const FIRST_DAY = toEpochDay("2022-01-01");
const LAST_DAY = toEpochDay("2024-12-31");
const MAX_STAY_COUNT = 7;

export interface SyntheticStay {
  encounterId: string;
  patientId: string;
  site: string;
  /** An epoch day. */
  admissionDay: number;
  /** An epoch day. */
  dischargeDay: number;
  /** Undefined for the patient's first stay. */
  daysSinceLastDischarge: number | undefined;
  age: number;
  sex: "F" | "M";
  payer: string;
  diagnosis: SyntheticDiagnosis;
  isAgainstAdvice: boolean;
  riskFactors: Set<SyntheticRiskFactor>;
}

function sampleRiskFactors(level: "patient" | "stay", random: SeededRandom): SyntheticRiskFactor[] {
  return (Object.keys(RISK_FACTORS) as SyntheticRiskFactor[]).filter(
    (name) => RISK_FACTORS[name].level === level && random.nextBoolean(RISK_FACTORS[name].prevalence),
  );
}

function computeReadmissionRisk(stay: SyntheticStay): number {
  const codedLogOdds =
    CODED_LOG_ODDS_RATIOS.againstAdvice * Number(stay.isAgainstAdvice) +
    CODED_LOG_ODDS_RATIOS.psychosis * Number(stay.diagnosis.presentation === "psychosis") +
    CODED_LOG_ODDS_RATIOS.priorStay * Number(stay.daysSinceLastDischarge !== undefined);
  const textLogOdds = [...stay.riskFactors].reduce((sum, name) => sum + RISK_FACTORS[name].logOddsRatio, 0);
  return sigmoid(BASELINE_LOG_ODDS + codedLogOdds + textLogOdds);
}

/** Returns undefined if there is no next admission. */
function sampleDaysToNextAdmission(stay: SyntheticStay, random: SeededRandom): number | undefined {
  if (random.nextBoolean(computeReadmissionRisk(stay))) return random.nextInteger(2, 30);
  return random.nextBoolean(LATER_ADMISSION_PROBABILITY) ? random.nextInteger(45, 500) : undefined;
}

export function generatePatientStays(patientNumber: number, random: SeededRandom): SyntheticStay[] {
  const patientId = `${SYNTHETIC_PREFIX}p${String(patientNumber).padStart(4, "0")}`;
  const isSouthPatient = random.nextBoolean(SOUTH_PATIENT_PROBABILITY);
  const patientRiskFactors = sampleRiskFactors("patient", random);
  const sex = random.pick(["F", "M"] as const);
  const payer = random.pick(["Medicaid", "Medicaid", "Medicare", "Commercial", "Commercial"]);
  const diagnosis = random.nextBoolean(INELIGIBLE_DIAGNOSIS_PROBABILITY)
    ? INELIGIBLE_DIAGNOSIS
    : random.pick(ELIGIBLE_DIAGNOSES);
  const ageOnFirstDay = random.nextInteger(18, 66);
  const stays: SyntheticStay[] = [];
  let admissionDay = random.nextInteger(FIRST_DAY, LAST_DAY);
  while (stays.length < MAX_STAY_COUNT) {
    const dischargeDay = admissionDay + random.nextInteger(4, 18);
    if (dischargeDay > LAST_DAY) break;
    const riskFactors = new Set([...patientRiskFactors, ...sampleRiskFactors("stay", random)]);
    const isAtOtherSite = random.nextBoolean(OTHER_SITE_PROBABILITY);
    const previousStay = stays.at(-1);
    const stay = {
      encounterId: `${patientId}-${stays.length + 1}`,
      patientId,
      site: isSouthPatient === isAtOtherSite ? NORTH_SITE : SOUTH_SITE,
      admissionDay,
      dischargeDay,
      daysSinceLastDischarge: previousStay && admissionDay - previousStay.dischargeDay,
      age: ageOnFirstDay + Math.floor((admissionDay - FIRST_DAY) / 365),
      sex,
      payer,
      diagnosis,
      isAgainstAdvice: riskFactors.has("response") && random.nextBoolean(AGAINST_ADVICE_PROBABILITY),
      riskFactors,
    };
    stays.push(stay);
    const daysToNextAdmission = sampleDaysToNextAdmission(stay, random);
    if (daysToNextAdmission === undefined) break;
    admissionDay = dischargeDay + daysToNextAdmission;
  }
  return stays;
}
