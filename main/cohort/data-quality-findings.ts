// What the data quality checks can find, and the sentence for each finding. The renderer imports this module.

/** The keys are stored. No sentence holds a count of patients or an id, so that a report can withhold those. */
const FINDING_FORMATTERS = {
  near_duplicates: () =>
    "Dev or test notes that are duplicates or near-duplicates of a note in another split. They may inflate the results; check for one patient under two ids.",
  filed_after_readmission: () =>
    "Notes filed after the readmission began, which may describe it. The report also gives the results without them.",
  no_patient_id: () =>
    "Notes without a patient id. Each counts as its own patient, so one person's notes may be in several splits and inflate the results.",
  ambiguous_link: () =>
    "Notes that match more than one stay by patient and date. They are not used, and are listed with the rejected records.",
  unlinked_notes: () => "Notes that match no inpatient stay. They are not used.",
  patient_id_zeros: () =>
    "Patient ids that differ from another only in their leading zeros. They count as different patients; if they are not, import a table of old and new ids.",
  note_id_zeros: () =>
    "Notes whose ids match a stay's except for leading zeros, which Excel drops. Export the ids as text.",
  label_column_ignored: () =>
    "The label column flags the readmission itself rather than the stay before it, so it was not used. The labels are derived from the dates.",
  rejected_stays: () =>
    "Stays rejected at import. Each may be a readmission, so if its patient is known, the stay before it has no label.",
  future_dated_stays: () =>
    "Stays with a date in the future, unlike all other stays. They count as having invalid dates, and do not affect the end of data.",
  isolated_last_admission: (dayCount) =>
    `The last admission is ${dayCount} days after the previous one. If its date is wrong, the data ends earlier than it appears to: correct the date, or set the end of data.`,
  single_stays: () =>
    "No patient has a second stay, so the extract looks pre-filtered and its readmissions are missing. Request all inpatient stays of these patients.",
  filtered_by_diagnosis: () =>
    "Every stay has a matching diagnosis, so the extract looks pre-filtered and readmissions for other reasons are missing. Request all inpatient stays of these patients.",
  filtered_by_admission_date: (dayCount) =>
    `The data ends ${dayCount} days after its last admission. If the extract was filtered by admission date, its last discharges lack their readmissions: set the end of data to the last date of that filter.`,
  future_data_end: () =>
    "The data ends in the future. If its dates are shifted, as in MIMIC, set the end of data to none.",
  uncounted_deaths: (dayCount) =>
    `Patients who died within ${dayCount} days of discharge without a readmission. They count as not readmitted, unless the rules count deaths.`,
  no_ages: () => "The data has no ages, so the age filter was not applied.",
  no_diagnoses: () =>
    "The data has no ICD codes (SNOMED codes cannot be used instead), so the diagnosis filter was not applied.",
  no_admission_types: () =>
    "The data does not record which admissions were planned, so every readmission counts as unplanned.",
  no_against_advice: () =>
    "The data does not record discharges against medical advice, so no stay was excluded for that reason.",
  outcome_not_applied: () => "The extract has a label column, so the outcome rule was not applied.",
  deaths_not_applied: () => "The extract has a label column, so deaths were not counted.",
  no_death_dates: () => "The data has no dates of death, so only deaths in hospital were counted.",
  no_principal_diagnosis: () =>
    "Stays without a principal diagnosis. Such a readmission may or may not be psychiatric, so the stay before it has no label.",
  unranked_diagnoses: () =>
    "Stays with several unranked diagnoses. The first listed was used as the principal diagnosis.",
  rule_not_applied: () => "The extract has a label column, so the CMS-like rule was not applied.",
  time_split_not_applied: () => "The extract has a split column, so the split by time was not applied.",
} satisfies Record<string, (dayCount: number) => string>;

export type FindingKind = keyof typeof FINDING_FORMATTERS;
export const FINDING_KINDS = Object.keys(FINDING_FORMATTERS) as FindingKind[];

/** A cohort that was built by an earlier release has only each finding's sentence. */
type FindingSubject = { kind: FindingKind; dayCount?: number } | { text: string };

export type DataQualityFinding = FindingSubject & {
  /** The number of affected notes or stays; null for a finding about the whole extract. */
  count: number | null;
  /** The number of distinct patients behind `count`, if it is known. */
  patientCount?: number;
  exampleNoteIds: string[];
};

export function formatDataQualityFinding(finding: FindingSubject): string {
  return "text" in finding ? finding.text : FINDING_FORMATTERS[finding.kind](finding.dayCount ?? 0);
}
