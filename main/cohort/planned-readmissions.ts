// A model learns to find planned readmissions, which a note announces. Where they are common, the user must choose the outcome.
import { UserError } from "../lib/errors.ts";
import { formatList, formatPercent } from "../lib/format.ts";
import { type AssembledCohort, type InpatientStay, isEligible } from "./assemble.ts";
import { MIN_PATIENT_COUNT } from "./rules.ts";

const MIN_PLANNED_FRACTION = 0.1;
const MAX_QUOTED_VALUE_COUNT = 3;

/** Returns the most frequent admission types of `stays`, in quotation marks. */
function listCommonAdmissionTypes(stays: InpatientStay[]): string[] {
  return [...Map.groupBy(stays, ({ admission_type }) => admission_type)]
    .sort(([, first], [, second]) => second.length - first.length)
    .slice(0, MAX_QUOTED_VALUE_COUNT)
    .map(([admissionType]) => `"${admissionType}"`);
}

/** Throws a `needs_decision` error if planned stays are a large fraction of the readmissions that `cohort` counts. */
export function assertFewPlannedReadmissions({ rows }: AssembledCohort, stays: InpatientStay[]): void {
  const plannedStayById = new Map(stays.filter(({ planned }) => planned).map((stay) => [stay.encounter_id, stay]));
  const readmissions = rows.flatMap((row) => (isEligible(row) && row.label === 1 && row.nextAdmission) || []);
  const plannedStays = readmissions.flatMap(({ encounter_id }) => plannedStayById.get(encounter_id) ?? []);
  const patientCount = new Set(plannedStays.map(({ patient_id }) => patient_id)).size;
  const plannedFraction = plannedStays.length / readmissions.length;
  if (patientCount < MIN_PATIENT_COUNT || plannedFraction < MIN_PLANNED_FRACTION) return;
  const values = formatList(listCommonAdmissionTypes(plannedStays), "disjunction");
  throw new UserError(
    "needs_decision",
    `${formatPercent(plannedFraction, 0)} of the readmissions are planned: their admission type (admission_type) is ${values}. ` +
      "A model would learn to find stays that were already booked. " +
      "Choose the cohort's outcome: unplanned readmissions (--outcome unplanned), or all readmissions (--outcome any).",
  );
}
