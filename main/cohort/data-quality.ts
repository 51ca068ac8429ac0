// Data quality checks of an assembled cohort. They produce warnings, and never change the cohort.
import { stripLeadingZeros } from "../ingest/parsing/cell-values.ts";
import { toEpochDay } from "../lib/calendar.ts";
import {
  type AssembledCohort,
  type CohortRow,
  type InpatientStay,
  isEligible,
  isFiledAfterReadmission,
} from "./assemble.ts";
import type { DataQualityFinding, FindingKind } from "./data-quality-findings.ts";
import { createEligibilityFilter } from "./eligibility.ts";
import { hasDeathData } from "./outcome.ts";
import type { CohortRules } from "./rules.ts";

export interface DataQualityInput {
  cohort: AssembledCohort;
  stays: InpatientStay[];
  rules: CohortRules;
  /** Dev and test rows whose note has a near-duplicate in an earlier split. */
  nearDuplicates: CohortRow[];
  rejectedStayCount: number;
}

/** An extract that was filtered by admission date ends with a longer tail of discharges only. */
const MAX_DAYS_AFTER_LAST_ADMISSION = 14;
const MAX_LAST_ADMISSION_GAP_DAYS = 180;
/** With fewer stays, a pattern can be due to chance. */
const MIN_STAY_COUNT_FOR_PATTERNS = 30;
const MAX_EXAMPLE_COUNT = 5;

// Each `report` function returns one finding, or none if there is nothing to report.

function reportIf(condition: boolean, kind: FindingKind, dayCount?: number): DataQualityFinding[] {
  return condition ? [{ kind, dayCount, count: null, exampleNoteIds: [] }] : [];
}

function reportCount(count: number, kind: FindingKind): DataQualityFinding[] {
  return count > 0 ? [{ kind, count, exampleNoteIds: [] }] : [];
}

function reportRecords(
  records: { patient_id: string | null }[],
  kind: FindingKind,
  exampleNoteIds: string[] = [],
): DataQualityFinding[] {
  if (records.length === 0) return [];
  const patientCount = new Set(records.map(({ patient_id }) => patient_id)).size;
  return [{ kind, count: records.length, patientCount, exampleNoteIds }];
}

function reportNotes(notes: { note_id: string; patient_id: string | null }[], kind: FindingKind): DataQualityFinding[] {
  const exampleNoteIds = notes.slice(0, MAX_EXAMPLE_COUNT).map(({ note_id }) => note_id);
  return reportRecords(notes, kind, exampleNoteIds);
}

function reportRowNotes(rows: CohortRow[], kind: FindingKind): DataQualityFinding[] {
  const notes = rows.flatMap(({ note, patient_id }) => (note ? [{ note_id: note.note_id, patient_id }] : []));
  return reportNotes(notes, kind);
}

function checkLeakageRisks({ cohort: { rows }, nearDuplicates }: DataQualityInput): DataQualityFinding[] {
  return [
    ...reportRowNotes(nearDuplicates, "near_duplicates"),
    ...reportRowNotes(
      rows.filter((row) => isEligible(row) && isFiledAfterReadmission(row)),
      "filed_after_readmission",
    ),
    ...reportRowNotes(
      rows.filter(({ stay, note }) => !stay && note?.patient_id === null),
      "no_patient_id",
    ),
  ];
}

/** Returns a predicate for ids that are not among `storedIds`, but match one once leading zeros are stripped. */
function createZeroMismatchPredicate(storedIds: Set<string>): (id: string | null) => boolean {
  const strippedIds = new Set(storedIds.values().map(stripLeadingZeros));
  return (id) => id !== null && !storedIds.has(id) && strippedIds.has(stripLeadingZeros(id));
}

function checkLinkage({ cohort: { links, labelSource }, stays }: DataQualityInput): DataQualityFinding[] {
  if (labelSource !== "derived") return [];
  const patientIds = new Set(stays.map((stay) => stay.patient_id));
  const isPatientIdMismatch = createZeroMismatchPredicate(patientIds);
  const isEncounterIdMismatch = createZeroMismatchPredicate(new Set(stays.map((stay) => stay.encounter_id)));
  return [
    ...reportNotes(
      links.ambiguous.map(({ note }) => note),
      "ambiguous_link",
    ),
    ...reportNotes(links.unlinked, "unlinked_notes"),
    ...reportCount(patientIds.size - new Set(patientIds.values().map(stripLeadingZeros)).size, "patient_id_zeros"),
    ...reportRecords(
      links.unlinked.filter((note) => isPatientIdMismatch(note.patient_id) || isEncounterIdMismatch(note.encounter_id)),
      "note_id_zeros",
    ),
  ];
}

function hasOnlyMatchingDiagnoses(rows: CohortRow[], rules: CohortRules): boolean {
  if (rules.diagnoses === null) return false;
  const filter = createEligibilityFilter(rows, { ...rules, ages: null, principal: false });
  return filter.skippedFilters.length === 0 && rows.every((row) => !filter.getExclusionReason(row));
}

function hasDeathInWindow({ stay, dischargeDay }: CohortRow, windowDays: number): boolean {
  if (!stay?.death_date || dischargeDay === null) return false;
  const daysToDeath = toEpochDay(stay.death_date) - dischargeDay;
  return daysToDeath >= 0 && daysToDeath <= windowDays;
}

function checkOutcomeAscertainment(input: DataQualityInput): DataQualityFinding[] {
  const { cohort, stays, rules, rejectedStayCount } = input;
  if (cohort.labelSource !== "derived") return [];
  const { rows, dataEnd } = cohort;
  const hasEnoughStays = stays.length >= MIN_STAY_COUNT_FOR_PATTERNS;
  const plausibleStays = stays.filter(({ futureDated }) => !futureDated);
  const admissionDays = Float64Array.from(plausibleStays, ({ admitted }) => toEpochDay(admitted)).sort();
  const lastAdmissionDay = admissionDays.at(-1) ?? Infinity;
  const lastAdmissionGapDays = lastAdmissionDay - (admissionDays.at(-2) ?? lastAdmissionDay);
  const daysAfterLastAdmission = dataEnd ? toEpochDay(dataEnd) - lastAdmissionDay : 0;
  return [
    ...reportIf(cohort.isLabelColumnIgnored, "label_column_ignored"),
    ...reportCount(rejectedStayCount, "rejected_stays"),
    ...reportRecords(
      stays.filter(({ futureDated }) => futureDated),
      "future_dated_stays",
    ),
    ...reportIf(
      hasEnoughStays && rules.dataEnd === "auto" && lastAdmissionGapDays > MAX_LAST_ADMISSION_GAP_DAYS,
      "isolated_last_admission",
      lastAdmissionGapDays,
    ),
    ...reportIf(hasEnoughStays && new Set(stays.map((stay) => stay.patient_id)).size === stays.length, "single_stays"),
    ...reportIf(hasEnoughStays && hasOnlyMatchingDiagnoses(rows, rules), "filtered_by_diagnosis"),
    ...reportIf(
      daysAfterLastAdmission > MAX_DAYS_AFTER_LAST_ADMISSION,
      "filtered_by_admission_date",
      daysAfterLastAdmission,
    ),
    ...reportIf(dataEnd !== null && Date.parse(dataEnd) > Date.now(), "future_data_end"),
    ...reportRecords(
      rows.filter((row) => isEligible(row) && row.label === 0 && hasDeathInWindow(row, rules.window)),
      "uncounted_deaths",
    ).map((finding) => ({ ...finding, dayCount: rules.window })),
  ];
}

function checkRuleApplicability({ cohort, stays, rules }: DataQualityInput): DataQualityFinding[] {
  const { labelSource, skippedFilters, splitMethod } = cohort;
  if (labelSource === "none") return [];
  const isCmsLike = rules.rule === "cms-like";
  const isPsychiatric = rules.outcome === "psychiatric";
  const isColumnMissing = (column: "planned" | "against_advice") =>
    labelSource === "derived" && stays.every((stay) => stay[column] === null);
  const staysNeedingPrincipal = isPsychiatric && labelSource === "derived" ? stays : [];
  return [
    ...reportIf(skippedFilters.includes("age"), "no_ages"),
    ...reportIf(skippedFilters.includes("diagnosis"), "no_diagnoses"),
    ...reportIf((isCmsLike || rules.outcome === "unplanned") && isColumnMissing("planned"), "no_admission_types"),
    ...reportIf(isCmsLike && isColumnMissing("against_advice"), "no_against_advice"),
    ...reportIf(rules.outcome !== "any" && labelSource === "given", "outcome_not_applied"),
    ...reportIf(rules.countDeaths && labelSource === "given", "deaths_not_applied"),
    ...reportIf(rules.countDeaths && labelSource === "derived" && !hasDeathData(stays), "no_death_dates"),
    ...reportRecords(
      staysNeedingPrincipal.filter((stay) => !stay.principal),
      "no_principal_diagnosis",
    ),
    ...reportRecords(
      staysNeedingPrincipal.filter((stay) => stay.has_unranked_diagnoses),
      "unranked_diagnoses",
    ),
    ...reportIf(isCmsLike && labelSource === "given", "rule_not_applied"),
    ...reportIf(rules.split === "time" && splitMethod === "given", "time_split_not_applied"),
  ];
}

export function checkDataQuality(input: DataQualityInput): DataQualityFinding[] {
  const checks = [checkLeakageRisks, checkLinkage, checkOutcomeAscertainment, checkRuleApplicability];
  return checks.flatMap((check) => check(input));
}
