export interface FieldOddsRatio {
  field: string;
  /** The comparison that the ratio describes, such as "twice as many". */
  contrast: string;
  oddsRatio: number;
}

/** A custom column that no model reads. */
export interface ExcludedColumn {
  column: string;
  reason: string;
}

export interface WordWeight {
  word: string;
  /** The word's contribution to the margin of an average note that contains it. */
  weight: number;
  noteCount: number;
}

/** A summary of a model's coefficients, for the report. */
export interface ModelExplanation {
  /** The number of patients in the data that the coefficients were fitted on. */
  patientCount: number;
  /** An ensemble's weight on each base model's calibrated log odds. */
  baseModels?: { model: string; input: string; weight: number }[];
  fields?: FieldOddsRatio[];
  excludedColumns?: ExcludedColumn[];
  /** Patient data. */
  words?: WordWeight[];
  /** The joint model's penalty on words. */
  penalty?: "sparse" | "dense";
}
