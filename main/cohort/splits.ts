// Train, dev and test splits. Every method keeps each patient in one split.
import { UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import { hashToFraction } from "../lib/hash.ts";
import { type ExclusionReason, type Split, SPLITS } from "./rules.ts";

const SPLIT_SEED = "triptych split 1";
/** The cumulative fractions of a 70/10/20 split. */
const TRAIN_FRACTION = 0.7;
const TRAIN_AND_DEV_FRACTION = 0.8;

interface SplitRow {
  patient_id: string;
  /** An imported split column can hold any text. */
  split: string | null;
}

interface DatedSplitRow extends SplitRow {
  dischargeDay: number | null;
  excluded: ExclusionReason | null;
}

/** Depends on `patientId` alone, so a patient has the same split at every site and after any import. */
export function getPatientSplit(patientId: string): Split {
  const fraction = hashToFraction(SPLIT_SEED, patientId);
  if (fraction < TRAIN_FRACTION) return "train";
  return fraction < TRAIN_AND_DEV_FRACTION ? "dev" : "test";
}

export function isTrainOrDev({ split }: SplitRow): boolean {
  return split === "train" || split === "dev";
}

/** Sets each missing `split` to that of the patient's other rows or, without one, to `getPatientSplit`. */
export function splitByPatient(rows: SplitRow[]): void {
  const splitByPatientId = new Map<string, string>();
  for (const { patient_id, split } of rows) if (split) splitByPatientId.set(patient_id, split);
  for (const row of rows) row.split ??= splitByPatientId.getOrInsertComputed(row.patient_id, getPatientSplit);
}

/** Returns the nearest-rank quantile, or Infinity if `sortedDays` is empty. */
function getQuantileDay(sortedDays: number[], fraction: number): number {
  return sortedDays[Math.ceil(sortedDays.length * fraction) - 1] ?? Infinity;
}

/**
 * Splits the eligible `rows` by discharge date: the earliest 70% are train, the first third of those after a gap are
 * dev, and those after a second gap are test. The gaps keep one split's follow-up out of the next. Excludes rows in a
 * gap, and rows of a patient who is in an earlier split.
 */
export function splitByTime(rows: DatedSplitRow[], gapDays: number): void {
  const eligibleRows = rows.filter(({ excluded }) => !excluded);
  const datedRows = eligibleRows.flatMap((row) => (row.dischargeDay === null ? [] : { row, day: row.dischargeDay }));
  if (datedRows.length < eligibleRows.length) {
    throw new UserError(
      "failed_precondition",
      "A split by time needs a discharge date for every note. Import the admissions table, or split by patient (--split patient).",
    );
  }
  datedRows.sort((a, b) => a.day - b.day);
  const days = datedRows.map(({ day }) => day);
  const trainEndDay = getQuantileDay(days, TRAIN_FRACTION);
  const daysAfterFirstGap = days.filter((day) => day > trainEndDay + gapDays);
  const devEndDay = getQuantileDay(daysAfterFirstGap, 1 / 3);
  const getSplit = (day: number): Split | "gap" => {
    if (day <= trainEndDay) return "train";
    if (day <= trainEndDay + gapDays) return "gap";
    if (day <= devEndDay) return "dev";
    return day <= devEndDay + gapDays ? "gap" : "test";
  };
  const firstSplitByPatient = new Map<string, Split>();
  for (const { row, day } of datedRows) {
    const split = getSplit(day);
    if (split === "gap") row.excluded = "split_gap";
    else if (firstSplitByPatient.getOrInsert(row.patient_id, split) === split) row.split = split;
    else row.excluded = "returning_patient";
  }
}

/** A longer or less regular value could be patient data, so it is not quoted. */
const QUOTABLE_SPLIT_VALUE = /^[\w -]{1,20}$/;

/** Returns the message that explains why the splits of `rows` cannot be used for training, or null if they can. */
export function findSplitError(rows: SplitRow[]): string | null {
  const unknownValues = rows.map(({ split }) => split).filter((value) => !SPLITS.some((split) => split === value));
  if (unknownValues.length > 0) {
    const example = QUOTABLE_SPLIT_VALUE.test(unknownValues[0] ?? "") ? `, such as "${unknownValues[0]}"` : "";
    return (
      `The split column has unknown values in ${formatCount(unknownValues.length, "row")}${example}. ` +
      "Use train, dev and test, or leave the cells blank for a split by patient, and import the table again."
    );
  }
  const rowsByPatient = Map.groupBy(rows, (row) => row.patient_id);
  const overlappingPatientCount = [...rowsByPatient.values()].filter((patientRows) =>
    patientRows.some(({ split }) => split !== patientRows[0]?.split),
  ).length;
  if (overlappingPatientCount === 0) return null;
  return (
    `The split column puts ${formatCount(overlappingPatientCount, "patient")} in more than one split, which would inflate the results. ` +
    "Give each patient one split, or leave the cells blank, and import the table again."
  );
}
