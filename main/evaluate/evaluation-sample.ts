/** A labeled note. */
export interface PatientOutcome {
  patient_id: string;
  label: number;
}

/** A labeled note with its subgroup variables, each of which is absent or null if the data lacks it. */
export interface TestNote extends PatientOutcome {
  /** An epoch day. Without a discharge date, it is the note's date. */
  dischargeDay?: number | null;
  /** 1 if the note was filed after the readmission began. */
  after_return?: number;
  age?: number | null;
  sex?: string | null;
  race?: string | null;
  payer?: string | null;
  diagnosis?: string | null;
  /** The number of earlier episodes in the year before the stay. */
  priorStayCount?: number;
  stayDays?: number | null;
  /** 1 if the patient left against medical advice. */
  againstAdvice?: number | null;
  /** By index in the study's list of outcomes. Null where that outcome gives the stay no label. */
  outcomeLabels?: (number | null)[];
  /** By index in the study's list of score columns. */
  hospitalScores?: (number | undefined)[];
}

/** The notes on which models are evaluated. */
export interface EvaluationSample {
  labels: Uint8Array;
  /** Each note's cluster: its patient's index, counted from 0 without gaps. */
  patientIndices: Int32Array;
}

/** One seed's scores, in the order of the sample's notes. */
export interface RunScores {
  /** Uncalibrated model outputs, for discrimination and threshold metrics. */
  probabilities: Float64Array;
  /** Calibrated risks, for the Brier score and calibration; undefined if the run could not be calibrated. */
  risks: Float64Array | undefined;
}

/** The scores of one model on one input, with a run for each seed. */
export interface ModelScores {
  model: string;
  input: string;
  runs: RunScores[];
}

export function createEvaluationSample(notes: PatientOutcome[]): EvaluationSample {
  const indexByPatient = new Map<string, number>();
  return {
    labels: Uint8Array.from(notes, ({ label }) => label),
    patientIndices: Int32Array.from(notes, ({ patient_id }) =>
      indexByPatient.getOrInsert(patient_id, indexByPatient.size),
    ),
  };
}

export function countPatients({ patientIndices }: EvaluationSample): number {
  return patientIndices.reduce((count, patientIndex) => Math.max(count, patientIndex + 1), 0);
}

export function filterReadmitted<Note extends PatientOutcome>(notes: Note[]): Note[] {
  return notes.filter(({ label }) => label === 1);
}

/** Returns the run's scores for the notes at `indices`. */
export function selectScores({ probabilities, risks }: RunScores, indices: number[]): RunScores {
  const gatherScores = (scores: Float64Array) => Float64Array.from(indices, (index) => scores[index]!);
  return { probabilities: gatherScores(probabilities), risks: risks && gatherScores(risks) };
}
