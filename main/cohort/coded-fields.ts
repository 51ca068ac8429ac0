// The structured features that are known on the day of discharge. Race is never one of them.
import type { CohortRow } from "./assemble.ts";
import type { UtilizationHistory } from "./utilization-history.ts";

/** Values by field name; an unknown value is absent. Datasets hash this object, so its key order must not change. */
export type CodedFields = Record<string, number | string>;

/** Each group's title, and a pattern for its ICD-10 and ICD-9 codes without dots. */
const DIAGNOSIS_GROUPS: Record<string, [title: string, codePattern: RegExp]> = {
  psychotic: ["Psychotic disorder", /^(F2|29[578])/],
  bipolar: ["Bipolar disorder", /^(F3[01]|296[014-8])/],
  depression: ["Depression or another mood disorder", /^(F3[2-9]|296[239]|3004|311)/],
  anxiety: ["Anxiety or stress disorder", /^(F4|300(?!4)|30[89])/],
  personality: ["Personality disorder", /^(F6[019]|301)/],
  alcohol: ["Alcohol use disorder", /^(F10|291|303|3050)/],
  drugs: ["Drug use disorder", /^(F1[1-689]|292|304|305[2-9])/],
  eating: ["Eating disorder", /^(F50|3071|3075)/],
  cognitive: ["Cognitive disorder", /^(F0|G30|29[034])/],
  developmental: ["Developmental disorder", /^(F[78]|F90|299|31[4-9])/],
  self_harm: ["Self-harm or suicidal thoughts", /^(X[67]|X8[0-4]|T1491|R4585|Z915|E95\d|V6284)/],
  social: ["Housing or social problem", /^(Z5[5-9]|Z6[0-5]|V60)/],
  medical: ["Physical illness", /^([A-EG-N]|[01]\d\d|2[0-8]\d|3[2-9]\d|[4-7]\d\d)/],
};

/** Models log-transform a count, because each further event adds less information. */
export type CodedFieldKind = "count" | "number" | "flag" | "category";

export const CODED_FIELD_DEFINITIONS: Record<string, [title: string, kind: CodedFieldKind]> = {
  past_year: ["Episodes in the past year", "count"],
  days_since_last: ["Days since the last episode", "count"],
  emergency_visits: ["Emergency visits in the past year", "count"],
  stay_days: ["Length of stay", "count"],
  age: ["Age", "number"],
  ...Object.fromEntries(Object.entries(DIAGNOSIS_GROUPS).map(([name, [title]]) => [name, [title, "flag"]])),
  diagnosis_groups: ["Number of diagnosis groups", "count"],
  against_advice: ["Left against medical advice", "flag"],
  planned: ["Planned admission", "flag"],
  admission_type: ["Kind of admission", "category"],
  payer: ["Payer", "category"],
  site: ["Site", "category"],
};

/** Keeps a custom column's field name distinct from the built-in ones. Stored models contain it. */
export const CUSTOM_FIELD_PREFIX = "own ";

export function getFieldTitle(field: string): string {
  if (field.startsWith(CUSTOM_FIELD_PREFIX)) return field.slice(CUSTOM_FIELD_PREFIX.length);
  const [title] = CODED_FIELD_DEFINITIONS[field]!;
  return title;
}

/** Memoizes `findDiagnosisGroups`: an extract has many stays, but few distinct codes. */
const groupsByCode = new Map<string, string[]>();

function findDiagnosisGroups(code: string): string[] {
  return groupsByCode.getOrInsertComputed(code, () =>
    Object.entries(DIAGNOSIS_GROUPS).flatMap(([name, [, codePattern]]) => (codePattern.test(code) ? [name] : [])),
  );
}

export function extractCodedFields(
  { stay, note, age, codes }: CohortRow,
  history: UtilizationHistory | undefined,
): CodedFields {
  const fields: CodedFields = {};
  const setField = (name: string, value: number | string | null | undefined) => {
    if (value !== null && value !== undefined) fields[name] = value;
  };
  for (const name of ["past_year", "emergency_visits", "days_since_last", "stay_days"] as const)
    setField(name, history?.[name]);
  setField("age", age);
  if (codes.length > 0) {
    const groups = new Set(codes.flatMap(findDiagnosisGroups));
    for (const name in DIAGNOSIS_GROUPS) setField(name, Number(groups.has(name)));
    setField("diagnosis_groups", groups.size);
  }
  for (const name of ["against_advice", "planned", "admission_type"] as const) setField(name, stay?.[name]);
  for (const name of ["payer", "site"] as const) setField(name, stay?.[name] ?? note?.[name]);
  for (const [name, value] of Object.entries({ ...stay?.customValues, ...note?.customValues }))
    setField(CUSTOM_FIELD_PREFIX + name, value);
  return fields;
}
