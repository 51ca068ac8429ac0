import { filterReadmitted, type PatientOutcome } from "../evaluation-sample.ts";

/** The stays behind one exact count that an export shows, or that follows from it by subtraction. */
export interface CountGroup {
  /** A plural noun phrase, such as "test stays at East". */
  name: string;
  /** One for each stay, so a patient can occur several times. */
  patientIds: string[];
  /** A group is compared only with those of the same scope, or else with those that have none. */
  scope?: string;
  /**
   * Set if no stay is in two of an export's groups of this scope, so that their sums are compared too. "ranked" groups
   * are consecutive ranges of one ranking, in order. It is read only from the new export, and is not stored.
   */
  partition?: "unordered" | "ranked";
  /** The option by which an export can avoid a conflict in this group. It is not stored. */
  remedy?: "capacity" | "omitBreakdowns";
}

export function createCountGroup(name: string, rows: { patient_id: string }[]): CountGroup {
  return { name, patientIds: rows.map(({ patient_id }) => patient_id) };
}

/** Returns the groups of a stay count that is published with its readmissions. */
export function createOutcomeGroups(name: string, rows: PatientOutcome[]): CountGroup[] {
  const otherRows = rows.filter(({ label }) => label !== 1);
  return [
    createCountGroup(name, rows),
    createCountGroup(`${name} with a readmission`, filterReadmitted(rows)),
    createCountGroup(`${name} without a readmission`, otherRows),
  ];
}

/** Returns the outcome groups of one cell of a breakdown. Each has a scope of its own, within which it overlaps no other cell. */
export function createCellOutcomeGroups(name: string, rows: PatientOutcome[], scope: string): CountGroup[] {
  return createOutcomeGroups(name, rows).map((group, index) => ({
    ...group,
    scope: `${scope}, ${["all", "readmitted", "not readmitted"][index]}`,
    partition: "unordered",
    remedy: "omitBreakdowns",
  }));
}
