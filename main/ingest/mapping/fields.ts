/** Every field that a column can be mapped to: its title, and its generic column names, separated by spaces, best match first. */
export const IMPORT_FIELDS = {
  note_id: ["Note ID", "note_id event_id document_id doc_id report_id"],
  file: ["File name", "file_name file file_path path document note_file"],
  patient_id: [
    "Patient ID",
    "patient_id subject_id pat_id person_id empi patient patient_key pat_mrn_id epic_pmrn mrn",
  ],
  encounter_id: [
    "Encounter ID",
    "encounter_id encounter_number encounter_key encounter admission_id visit_id stay_id csn",
  ],
  text: [
    "Note text",
    "text note_text report_text discharge_summary discharge_note document_text note_body note body content",
  ],
  line: ["Note segment number", "line"],
  version: ["Note version", "note_version"],
  valid_until: ["Row is valid until", "row_valid_until"],
  label: [
    "Readmitted",
    "label readmitted readmission readmit readmitted_30 readmitted_30d readmit_30 readmit_30d readmission_30d",
  ],
  split: ["Split", "split partition"],
  site: ["Site", "site hospital facility site_name hospital_name site_id campus"],
  filed: ["Filed at", "filed filed_time filed_at note_datetime note_time note_date note_date_key"],
  written: ["Document time", "document_time"],
  type: ["Note type", "note_type note_title category document_type report_type"],
  status: ["Note status", "note_status report_status doc_status status"],
  admitted: [
    "Admitted",
    "admit_time admit_datetime admission_datetime admit_date admission_date admission_time admitted admitted_at",
  ],
  discharged: ["Discharged", "discharge_time discharge_datetime discharge_date disch_date discharged discharged_at"],
  class: [
    "Encounter class",
    "encounter_class patient_class encounter_type class pat_class enc_class visit_class visit_type patient_type " +
      "care_setting inpatient is_inpatient inpatient_flag inpatient_yn inpatient_ind",
  ],
  died: ["Died in hospital", "died_in_hospital died expired"],
  disposition: ["Discharge disposition", "discharge_disposition disposition discharge_location"],
  destination: ["Discharge status", "discharge_status discharge_destination discharged_to"],
  admission_type: ["Admission type", "admission_type admit_type priority"],
  age: ["Age", "age age_at_admission admission_age age_years"],
  born: ["Date of birth", "birth_date date_of_birth dob birth_datetime"],
  birth_year: ["Year of birth", "year_of_birth birth_year"],
  anchor_age: ["Age in the anchor year", "anchor_age"],
  anchor_year: ["Anchor year", "anchor_year"],
  death_date: ["Date of death", "death_date date_of_death dod death_datetime death_time"],
  codes: [
    "Diagnosis codes",
    "principal_diagnosis principle_diagnosis primary_diagnosis principal_dx primary_dx icd10 icd_code icd10_code icd10_codes " +
      "icd9_code icd9 icd diagnosis_code diagnosis_codes dx_code diagnosis diagnoses dx",
  ],
  position: ["Diagnosis rank", "is_primary is_principal seq_num diagnosis_rank diag_priority"],
  code_type: ["Diagnosis or procedure", "code_category"],
  sex: ["Sex", "sex gender legal_sex sex_c sex_cd"],
  race: ["Race", "race race_cd"],
  payer: ["Payer", "payer insurance financial_class"],
  deleted: [
    "Row is deleted",
    "is_deleted deleted deleted_yn deleted_flag deleted_ind delete_flag entered_in_error in_error error_ind is_void voided cancelled canceled is_cancelled",
  ],
  active: ["Row is active", "active_ind active is_active active_flag active_yn"],
  row_status: ["Row status", "encounter_status enc_status visit_status admission_status record_status row_status"],
  instrument: ["REDCap instrument", "repeat_instrument event_name"],
  concept: ["Concept", "concept_cd"],
  value_type: ["Value type", "valtype_cd"],
  old_id: ["Old patient ID", "old_patient_id old_id old_mrn merged_from"],
  new_id: ["New patient ID", "new_patient_id new_id new_mrn merged_into merged_to replaced_by"],
} as const satisfies Record<string, readonly [title: string, aliases: string]>;

export type ImportField = keyof typeof IMPORT_FIELDS;
export const IMPORT_FIELD_NAMES = Object.keys(IMPORT_FIELDS) as [ImportField, ...ImportField[]];

export function getFieldAliases(field: ImportField): string[] {
  const [, aliases] = IMPORT_FIELDS[field];
  return aliases.split(" ");
}

export const DATE_FIELDS: ImportField[] = ["filed", "written", "admitted", "discharged", "born", "death_date"];

/** The fields that both a note and a stay can have. */
export const SHARED_FIELDS: ImportField[] = [
  "patient_id",
  "label",
  "split",
  "site",
  "age",
  "codes",
  "sex",
  "race",
  "payer",
];
const ENCOUNTER_FIELDS: ImportField[] = SHARED_FIELDS.toSpliced(1, 0, "encounter_id");
const ROW_STATUS_FIELDS: ImportField[] = ["deleted", "active", "row_status", "valid_until"];
const STAY_TABLE_FIELDS: ImportField[] = [
  "admitted",
  "discharged",
  "class",
  "died",
  "disposition",
  "destination",
  "admission_type",
  "born",
  "death_date",
  "instrument",
  ...ROW_STATUS_FIELDS,
];
const NOTE_TABLE_FIELDS: ImportField[] = [
  "note_id",
  "file",
  "filed",
  "written",
  "type",
  "status",
  "version",
  ...ENCOUNTER_FIELDS,
  ...STAY_TABLE_FIELDS,
];

/** The kinds of table, with the fields that each reads. A table of notes with admission and discharge dates also yields stays. */
export const TABLE_KINDS = {
  notes: { title: "Notes", requiredFields: ["text"], fields: ["text", ...NOTE_TABLE_FIELDS, "line"] },
  details: { title: "Details of notes in other files", requiredFields: [], fields: NOTE_TABLE_FIELDS },
  stays: { title: "Stays", requiredFields: [], fields: [...ENCOUNTER_FIELDS, ...STAY_TABLE_FIELDS] },
  diagnoses: {
    title: "Diagnoses",
    requiredFields: ["encounter_id", "codes"],
    fields: ["encounter_id", "codes", "position", "code_type", "patient_id", ...ROW_STATUS_FIELDS],
  },
  facts: {
    title: "Notes and diagnoses together (i2b2)",
    requiredFields: ["concept", "encounter_id"],
    fields: ["concept", "value_type", "text", "patient_id", "encounter_id", "filed", "position"],
  },
  people: {
    title: "Patients",
    requiredFields: ["patient_id"],
    fields: [
      "patient_id",
      "born",
      "birth_year",
      "anchor_age",
      "anchor_year",
      "age",
      "death_date",
      "sex",
      "race",
      "new_id",
    ],
  },
  mergers: {
    title: "Merged patients",
    requiredFields: ["old_id", "new_id"],
    fields: ["old_id", "new_id", ...ROW_STATUS_FIELDS],
  },
  unused: { title: "Not used", requiredFields: [], fields: [] },
} satisfies Record<string, { title: string; requiredFields: ImportField[]; fields: ImportField[] }>;

export type TableKind = keyof typeof TABLE_KINDS;
export const TABLE_KIND_NAMES = Object.keys(TABLE_KINDS) as [TableKind, ...TableKind[]];
