import type { TestNote } from "./evaluation-sample.ts";

const SEX_TITLES = new Map([
  ["f", "Female"],
  ["female", "Female"],
  ["m", "Male"],
  ["male", "Male"],
]);

function getAgeGroup(age: number): string {
  if (age < 30) return "29 or under";
  if (age < 45) return "30 to 44";
  return age < 66 ? "45 to 65" : "66 or over";
}

function getStayLengthGroup(dayCount: number): string {
  if (dayCount <= 3) return "0 to 3 days";
  if (dayCount <= 7) return "4 to 7 days";
  return dayCount <= 14 ? "8 to 14 days" : "15 days or more";
}

/** By variable title. Each function returns a note's subgroup, or a falsy value if the variable is not recorded. */
export const SUBGROUP_VARIABLES: Record<string, (note: TestNote) => string | null | undefined> = {
  Sex: ({ sex }) => sex && (SEX_TITLES.get(sex.toLowerCase()) ?? sex),
  Age: ({ age }) => (typeof age === "number" ? getAgeGroup(age) : null),
  Race: ({ race }) => race,
  Diagnosis: ({ diagnosis }) => diagnosis,
  Payer: ({ payer }) => payer,
};

/** The variables of the baseline characteristics. */
export const CHARACTERISTIC_VARIABLES: typeof SUBGROUP_VARIABLES = {
  ...SUBGROUP_VARIABLES,
  "Stays in the past year": ({ priorStayCount: count }) =>
    count === undefined ? null : (["0", "1"][count] ?? "2 or more"),
  "Length of stay": ({ stayDays }) => (typeof stayDays === "number" ? getStayLengthGroup(stayDays) : null),
  "Discharge against advice": ({ againstAdvice }) =>
    typeof againstAdvice === "number" ? ["No", "Yes"][againstAdvice] : null,
};

export const NOT_RECORDED = "Not recorded";
