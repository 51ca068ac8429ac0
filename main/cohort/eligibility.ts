// The cohort's inclusion criteria: age and diagnosis.
import { createCodeMatcher } from "./icd-code-ranges.ts";
import type { CohortRules } from "./rules.ts";

export interface EligibilityAttributes {
  /** In completed years at admission. */
  age: number | null;
  /** ICD codes without dots, with the principal diagnosis first. */
  codes: string[];
}

export type EligibilityCriterion = "age" | "diagnosis";

export interface EligibilityFilter {
  /** Returns the first criterion that `row` fails, or null if it is eligible. */
  getExclusionReason(row: EligibilityAttributes): EligibilityCriterion | null;
  /** Criteria that the rules request, but for which no row has data. */
  skippedFilters: EligibilityCriterion[];
}

/** The ICD-9 prefixes that correspond to the paper's psychotic (F2) and mood (F3) disorders. */
const ICD9_EQUIVALENTS = { F2: ["295", "297", "298"], F3: ["296", "3004", "311"] };

/** Adds the ICD-9 equivalents of each block that `ranges` cover entirely. */
function addIcd9Equivalents(ranges: string[]): string[] {
  const matchesRanges = createCodeMatcher(ranges);
  const isCovered = (block: string) => ["0", "5", "9"].every((digit) => matchesRanges(block + digit));
  const coveredBlocks = Object.entries(ICD9_EQUIVALENTS).filter(([block]) => isCovered(block));
  return [...ranges, ...coveredBlocks.flatMap(([, prefixes]) => prefixes)];
}

/** `rows` only determine which criteria have any data to apply to. */
export function createEligibilityFilter(
  rows: EligibilityAttributes[],
  { ages, diagnoses, principal }: CohortRules,
): EligibilityFilter {
  const skippedFilters: EligibilityCriterion[] = [];
  if (ages && rows.every(({ age }) => age === null)) skippedFilters.push("age");
  if (diagnoses && rows.every(({ codes }) => codes.length === 0)) skippedFilters.push("diagnosis");
  const ageRange = skippedFilters.includes("age") ? null : ages;
  const matchesDiagnoses =
    diagnoses && !skippedFilters.includes("diagnosis") ? createCodeMatcher(addIcd9Equivalents(diagnoses)) : null;
  return {
    skippedFilters,
    getExclusionReason({ age, codes }) {
      if (ageRange && (age === null || age < ageRange.min || age > ageRange.max)) return "age";
      const consideredCodes = principal ? codes.slice(0, 1) : codes;
      if (matchesDiagnoses && !consideredCodes.some(matchesDiagnoses)) return "diagnosis";
      return null;
    },
  };
}

function isInBlock(code: string, block: keyof typeof ICD9_EQUIVALENTS): boolean {
  return code.startsWith(block) || ICD9_EQUIVALENTS[block].some((prefix) => code.startsWith(prefix));
}

/** Returns the subgroup of the first psychotic or mood disorder among `codes`, or null if there are no codes. */
export function getDiagnosisGroup(codes: string[]): string | null {
  for (const code of codes) {
    if (isInBlock(code, "F2")) return "Psychotic disorder";
    if (isInBlock(code, "F3")) return "Mood disorder";
  }
  return codes.length > 0 ? "Other diagnosis" : null;
}
