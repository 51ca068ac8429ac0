// Measures how strongly a group of passages is associated with the train and dev labels.

export interface LabeledPatientNote {
  patient_id: string;
  label: 0 | 1;
  /** The readmission rate among the train and dev notes of the note's site. */
  sitePrevalence: number;
}

/** A passage in a labeled note. */
export interface LeakageMatch extends LabeledPatientNote {
  impliedLabel: 0 | 1;
}

export interface LeakageEvidence {
  /** A patient counts at most once as agreeing and once as disagreeing, so a name in many notes is no evidence. */
  patientCount: number;
  /** The number of those whose label equals the implied label. */
  agreementCount: number;
  /** The agreement rate that is expected by chance. */
  chanceAgreement: number;
}

export function computeEvidence(matches: LeakageMatch[]): LeakageEvidence {
  const isAgreement = ({ label, impliedLabel }: LeakageMatch) => label === impliedLabel;
  const distinct = [...new Map(matches.map((match) => [`${isAgreement(match)} ${match.patient_id}`, match])).values()];
  const expectedCount = distinct.reduce(
    (sum, { impliedLabel, sitePrevalence }) => sum + (impliedLabel ? sitePrevalence : 1 - sitePrevalence),
    0,
  );
  return {
    patientCount: distinct.length,
    agreementCount: distinct.filter(isAgreement).length,
    chanceAgreement: expectedCount / distinct.length,
  };
}

/** Returns the chance-corrected agreement: 0 at chance level, and 1 for perfect agreement. */
function computeKappa({ patientCount, agreementCount, chanceAgreement }: LeakageEvidence): number {
  return chanceAgreement < 1 ? (agreementCount / patientCount - chanceAgreement) / (1 - chanceAgreement) : 0;
}

/** Returns -log of the Chernoff bound on the one-sided p-value, under the null hypothesis that kappa is `nullKappa`. */
function computeNegativeLogP(evidence: LeakageEvidence, nullKappa: number): number {
  const { patientCount, agreementCount, chanceAgreement } = evidence;
  const observedRate = agreementCount / patientCount;
  const nullRate = chanceAgreement + nullKappa * (1 - chanceAgreement);
  // Both rates are NaN without patients.
  if (!(observedRate > nullRate)) return 0;
  const disagreementCount = patientCount - agreementCount;
  const disagreementTerm =
    disagreementCount > 0 ? disagreementCount * Math.log((1 - observedRate) / (1 - nullRate)) : 0;
  return agreementCount * Math.log(observedRate / nullRate) + disagreementTerm;
}

/** At a 25% readmission rate, this is 89% readmitted, or under 4%. No predictor known at discharge comes close. */
const NEAR_DETERMINISTIC_KAPPA = 0.85;
/** The kappa that a strong, legitimate risk factor can reach. */
const RISK_FACTOR_KAPPA = 0.45;
/** Corresponds to p = 0.001. */
const SIGNIFICANT_NEGATIVE_LOG_P = Math.log(1000);

/** Whether the passages almost determine the label. `hypothesisCount` is for a Bonferroni correction at p = 0.01. */
export function isNearDeterministic(evidence: LeakageEvidence, hypothesisCount: number): boolean {
  return (
    computeKappa(evidence) >= NEAR_DETERMINISTIC_KAPPA &&
    computeNegativeLogP(evidence, 0) >= Math.log(100 * hypothesisCount) &&
    computeNegativeLogP(evidence, RISK_FACTOR_KAPPA) >= Math.log(100 * hypothesisCount) / 4
  );
}

export function isAboveChance(evidence: LeakageEvidence): boolean {
  return computeNegativeLogP(evidence, 0) >= SIGNIFICANT_NEGATIVE_LOG_P;
}

/** Whether the association is too strong for a risk factor, although it need not determine the label. */
export function isAboveRiskFactorLevel(evidence: LeakageEvidence): boolean {
  return computeNegativeLogP(evidence, RISK_FACTOR_KAPPA) >= SIGNIFICANT_NEGATIVE_LOG_P;
}

const MIN_REFUTING_PATIENT_COUNT = 8;
const REFUTED_KAPPA = 0.3;

/**
 * Whether the labels contradict the passages. That happens when the stays' dates are shifted and the notes' dates are
 * not, so that every admission seems to follow its own discharge.
 */
export function isRefuted(evidence: LeakageEvidence): boolean {
  return (
    evidence.patientCount >= MIN_REFUTING_PATIENT_COUNT &&
    evidence.chanceAgreement < 1 &&
    computeKappa(evidence) < REFUTED_KAPPA
  );
}
