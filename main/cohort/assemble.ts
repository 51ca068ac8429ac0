// Assembles the cohort from stays and notes: linkage, labels, eligibility and splits. It does not use the database.
import { computeAgeInYears, formatEpochDay, type Timestamp, toEpochDay } from "../lib/calendar.ts";
import { createEligibilityFilter, type EligibilityAttributes, type EligibilityCriterion } from "./eligibility.ts";
import { type DatedStay, getLatestDay } from "./episodes.ts";
import { isReadmissionFlagColumn } from "./label-column.ts";
import type { StayOutcome, UnresolvedEncounter } from "./labels.ts";
import { type LinkableNote, linkNotes, type NoteLinks } from "./note-linkage.ts";
import { selectNote } from "./note-selection.ts";
import { getOutcomeDefinition } from "./outcome.ts";
import { ALL_SITES, type CohortRules, type ExclusionReason } from "./rules.ts";
import { splitByPatient, splitByTime } from "./splits.ts";

/** Columns that a stay or a note can have, either in its own row or from the patient and diagnosis tables. */
export interface PatientAttributes {
  site: string | null;
  /** From an imported label column. */
  label: 0 | 1 | null;
  /** From an imported split column. */
  split: string | null;
  age: number | null;
  born: Timestamp | null;
  birth_year: number | null;
  /** The age in the patient table, which has no reference date. */
  undated_age: number | null;
  death_date: Timestamp | null;
  /** Space-separated ICD codes without dots, with the principal diagnosis first. */
  codes: string | null;
  sex: string | null;
  race: string | null;
  payer: string | null;
  /** The values of custom columns, by column name. A blank cell is absent. */
  customValues: Record<string, string | number>;
}

export interface InpatientStay extends Omit<DatedStay, keyof PatientAttributes>, PatientAttributes {
  /** The site's own spelling, such as "URGENT". */
  admission_type: string | null;
  /** Nonzero if `principal` is merely the first of several diagnoses in a table without ranks. */
  has_unranked_diagnoses: number | null;
}

export interface CohortNote extends LinkableNote, PatientAttributes {
  body_id: number;
  /** In characters. */
  length: number;
}

/** A stay with its selected note, a stay without a note, or a note without a stay. */
export interface CohortRow extends EligibilityAttributes, StayOutcome {
  stay?: InpatientStay;
  note?: CohortNote;
  patient_id: string;
  site: string;
  split: string | null;
  /** An epoch day. Without a discharge date, it is the note's date. */
  dischargeDay: number | null;
}

export interface EligibleRow extends CohortRow {
  note: CohortNote;
  label: 0 | 1;
}

/** "given" labels come from an imported column, and "derived" ones from the stays' dates. */
export type LabelSource = "given" | "derived" | "none";
/** "given" splits come from an imported column. */
export type SplitMethod = "given" | CohortRules["split"];

export interface AssembledCohort {
  rows: CohortRow[];
  labelSource: LabelSource;
  /** Whether an imported label column was ignored, because it flags the readmission and not the index stay. */
  isLabelColumnIgnored: boolean;
  splitMethod: SplitMethod;
  /** The end of follow-up; null if there is none, or if the labels are not derived. */
  dataEnd: Timestamp | null;
  skippedFilters: EligibilityCriterion[];
  links: NoteLinks<CohortNote>;
}

/** In an assembled cohort, a row without a note or without a label always has an exclusion reason. */
export function isEligible(row: CohortRow): row is EligibleRow {
  return row.excluded === null;
}

function resolveAge(source: PatientAttributes | undefined, referenceDate: Timestamp | null | undefined): number | null {
  if (!source) return null;
  if (source.age !== null) return source.age;
  if (referenceDate && source.born) return computeAgeInYears(source.born, referenceDate);
  if (referenceDate && source.birth_year) return Number(referenceDate.slice(0, 4)) - source.birth_year;
  return source.undated_age;
}

/** Requires `stay` or `note`. The row has only the imported label, and a note without a patient id is its own patient. */
export function createCohortRow(
  stay: InpatientStay | undefined,
  note: CohortNote | undefined,
  rules: CohortRules,
): CohortRow {
  const label = note?.label ?? stay?.label ?? null;
  const noteTime = note?.filed ?? note?.written;
  const dischargeTime = stay?.discharged ?? noteTime;
  return {
    stay,
    note,
    patient_id: stay?.patient_id ?? note?.patient_id ?? note!.note_id,
    site: rules.pooled ? ALL_SITES : (stay?.site ?? note?.site ?? ALL_SITES),
    split: note?.split ?? stay?.split ?? null,
    dischargeDay: dischargeTime ? toEpochDay(dischargeTime) : null,
    age: resolveAge(stay, stay?.admitted) ?? resolveAge(note, stay?.admitted ?? noteTime),
    codes: (stay?.codes || note?.codes || "").split(" ").filter(Boolean),
    label,
    excluded: label === null && note ? "no_label" : null,
    nextAdmission: null,
  };
}

/** Returns an epoch day, or Infinity if follow-up has no end. */
function resolveDataEndDay({ dataEnd }: CohortRules, stays: DatedStay[]): number {
  if (dataEnd === "none") return Infinity;
  return dataEnd === "auto" ? getLatestDay(stays) : toEpochDay(dataEnd);
}

function getLabelSource(usesLabelColumn: boolean, stays: DatedStay[]): LabelSource {
  if (usesLabelColumn) return "given";
  return stays.length > 0 ? "derived" : "none";
}

/** Labels all stays before it applies the eligibility filter, because an ineligible stay is still a readmission. */
export function assembleCohort(
  stays: InpatientStay[],
  notes: CohortNote[],
  rules: CohortRules,
  unresolvedEncounters: UnresolvedEncounter[] = [],
): AssembledCohort {
  const hasColumn = (column: "label" | "split") =>
    notes.some((note) => note[column] !== null) || stays.some((stay) => stay[column] !== null);
  const links = linkNotes(stays, notes, rules.noteCutoff);
  const noteExclusions = new Map<DatedStay, ExclusionReason>();
  const rows = stays.map((stay) => {
    const selection = selectNote(stay, links.notesByEncounter.get(stay.encounter_id) ?? [], rules.noteCutoff);
    if (typeof selection !== "string") return createCohortRow(stay, selection, rules);
    noteExclusions.set(stay, selection);
    return createCohortRow(stay, undefined, rules);
  });

  const hasLabelColumn = hasColumn("label");
  const isLabelColumnIgnored =
    hasLabelColumn && isReadmissionFlagColumn(new Map(rows.map((row) => [row.stay!, row.label])), rules.window);
  const labelSource = getLabelSource(hasLabelColumn && !isLabelColumnIgnored, stays);
  const dataEndDay = resolveDataEndDay(rules, stays);
  if (labelSource === "derived") {
    const hasNote = (stay: DatedStay) => !noteExclusions.has(stay);
    const outcomes = getOutcomeDefinition(rules).labelStays(stays, {
      dataEnd: dataEndDay,
      unresolvedEncounters,
      hasNote,
    });
    for (const row of rows) if (row.stay) Object.assign(row, outcomes.get(row.stay.encounter_id));
  } else {
    // A note with an imported label does not need a stay.
    for (const note of [...links.unlinked, ...links.ambiguous.map((link) => link.note)])
      rows.push(createCohortRow(undefined, note, rules));
  }

  const filter = createEligibilityFilter(rows, rules);
  for (const row of rows)
    row.excluded ??= filter.getExclusionReason(row) ?? (row.stay && noteExclusions.get(row.stay)) ?? null;

  const splitMethod = hasColumn("split") ? "given" : rules.split;
  if (splitMethod === "time") splitByTime(rows, rules.window);
  else splitByPatient(rows);

  return {
    rows,
    labelSource,
    isLabelColumnIgnored,
    splitMethod,
    dataEnd: labelSource === "derived" && Number.isFinite(dataEndDay) ? formatEpochDay(dataEndDay) : null,
    skippedFilters: filter.skippedFilters,
    links,
  };
}

const DATE_LENGTH = "YYYY-MM-DD".length;

/** Such a note can describe the readmission. A filing date without a time counts from the day of the readmission. */
export function isFiledAfterReadmission({ label, nextAdmission, note }: CohortRow): boolean {
  if (label !== 1 || !nextAdmission || !note?.filed) return false;
  const { admitted } = nextAdmission;
  return note.filed >= (note.filed.length > DATE_LENGTH ? admitted : admitted.slice(0, DATE_LENGTH));
}
