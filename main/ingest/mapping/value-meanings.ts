// The meanings of the values in columns that hold one of several outcomes, and the words that express them.
import { isDischargeSummaryType, isWithdrawnStatus, MAX_CODE_LENGTH } from "./code-meanings.ts";
import type { ImportField } from "./fields.ts";
import { hasOnlyDischargeWords, hasOnlyUnknownWords, hasOnlyValidStatusWords } from "./known-words.ts";

export const VALUE_MEANING_TITLES = {
  died: "Died",
  transferred: "Transferred to another hospital or unit",
  on_leave: "On leave",
  against_advice: "Left against advice",
  discharged: "Any other discharge",
  planned: "Planned",
  unplanned: "Not planned",
  unknown: "Not recorded",
  discharge_summary: "Discharge summary",
  addendum: "Addendum",
  other_note: "Any other note",
  withdrawn: "Deleted or entered in error",
  draft: "Draft",
  valid: "Valid",
};
export type ValueMeaning = keyof typeof VALUE_MEANING_TITLES;
export const VALUE_MEANING_NAMES = Object.keys(VALUE_MEANING_TITLES) as [ValueMeaning, ...ValueMeaning[]];

/** In a mapping's `valueMeanings`, stands for every value whose meaning is not known. */
export const ANY_OTHER_VALUE = "*";

/** More values than this are free text, which can be about a patient. A saved mapping covers them by `ANY_OTHER_VALUE` alone. */
export const MAX_SAVED_VALUE_COUNT = 40;

const matchWords = (pattern: RegExp) => (value: string) => pattern.test(value);

/** A field's meanings, each with a test for its words. The first that matches applies. */
type WordTests = Partial<Record<ValueMeaning, (value: string) => boolean>>;

const UNKNOWN_DISPOSITION =
  /^(unk|oth|other|discharged?|missing|[-?@]+)$|unknown|unspecified|^not (?!disch)|^no (info|match)/i;
const ORDINARY_DISCHARGE =
  /home|routine|self.?care|residen|nursing|\b(snf|icf|alf|ltc|hha?)\b|hospice|assisted|aged care|jail|prison|court|police|law enf|correction|custod|out.?patient|shelter|hostel|intermediate|long.?term care|health.?care facility|community|family|foster|alive|living|awol|elope|abscond|without|clinical (advice|consent)|tribunal/i;
const EXPIRED_ORDER = /\b(hold|order|commitment|section|insurance|authori[sz]ation) expired/i;
/** In lower case only, because a site's own "HOSP" can be a hospital. */
const FHIR_DISCHARGE_CODE = /^(hosp|long)$/;

const DISPOSITION_WORDS = {
  died: matchWords(
    /^(exp|rip|tod|(ver|ge)storben|d[eé]c[eè]s|d[eé]c[eé]d[eé]e?|fallecid[oa]|exitus|[oó]bito|overleden|decedut[oa])$|^(?!.*(hold|order|commit|section|insur|auth|\bnot\b)).*(expired|died|dead|death|deceased|morgue|mortuary|passed away)/i,
  ),
  on_leave: matchWords(
    /^(loa|pass)$|^(?!.*(against|\bama\b|without|unauth)).*(\bleave\b|\b(on|day|weekend|therapeutic) pass\b)/i,
  ),
  transferred: matchWords(
    /^(other-hcf|psy|rehab)$|^(?!.*(home|nursing|snf|hospice|residential|assisted|aged care|jail|prison|court|out.?patient|shelter|intermediate|custodial|long.?term care(?! hosp))).*(still|transfer|\btrans\b|xfer|statistical|(acute|psych|other|short.?term|general|critical|federal|state|rehab|long.?term).*(hosp|facility|unit|acute))/i,
  ),
  against_advice: matchWords(
    /^aadvice$|\b[dl]?ama\b|against.*advi|own risk|self.?discharge|patient.?(directed|initiated)/i,
  ),
  unknown: (value) => UNKNOWN_DISPOSITION.test(value) && hasOnlyUnknownWords(value),
  discharged: (value) =>
    FHIR_DISCHARGE_CODE.test(value) ||
    (ORDINARY_DISCHARGE.test(value) && hasOnlyDischargeWords(value.replace(EXPIRED_ORDER, ""))),
} satisfies WordTests;

const isValidStatus = (value: string) => /\p{L}/u.test(value) && hasOnlyValidStatusWords(value);
const isNotRecorded = matchWords(/^(u|unk|unknown|not (known|recorded|stated)|[-?]+)$/i);

/** The fields whose values have a `ValueMeaning`. */
export const WORD_TESTS_BY_FIELD = {
  disposition: DISPOSITION_WORDS,
  destination: DISPOSITION_WORDS,
  admission_type: {
    planned: matchWords(/^(el|elective|planned|scheduled)$|^surgical same day/i),
    unknown: matchWords(/^(unk|unknown)$/i),
    unplanned: matchWords(/\p{L}{2}/u),
  },
  type: {
    addendum: matchWords(/addend|^ad$/i),
    discharge_summary: isDischargeSummaryType,
    other_note: matchWords(
      /progress|nurs|consult|h ?& ?p|history|admi|radiol|patholog|pharm|social|therap|nutri|operat|procedure|telephone|ecg|echo|instruction|plan|assess|physician|respir|rehab|general|case manag|^rr$/i,
    ),
  },
  status: {
    withdrawn: isWithdrawnStatus,
    draft: matchWords(/prelim|draft|unsigned|incomplete/i),
    // RPDR abbreviates final, preliminary, addendum and corrected.
    valid: (value) => /^[fpac]$/i.test(value) || isValidStatus(value),
  },
  // One column can say both that a stay was cancelled and how the others ended.
  row_status: {
    withdrawn: isWithdrawnStatus,
    died: DISPOSITION_WORDS.died,
    transferred: matchWords(/^transfer(red)?( out)?$/i),
    on_leave: matchWords(/^on.?leave$/i),
    valid: (value) =>
      isValidStatus(value) || DISPOSITION_WORDS.discharged(value) || DISPOSITION_WORDS.against_advice(value),
  },
  // These are flags, and only a value that is neither a yes nor a no has one of these meanings.
  died: { died: DISPOSITION_WORDS.died, discharged: matchWords(/^(alive|survived)$/i), unknown: isNotRecorded },
  deleted: { withdrawn: isWithdrawnStatus, valid: isValidStatus },
  active: { withdrawn: isWithdrawnStatus, valid: matchWords(/^(active|current|valid)$/i) },
} satisfies Partial<Record<ImportField, WordTests>>;

export type CodedField = keyof typeof WORD_TESTS_BY_FIELD;

export function isCodedField(field: ImportField): field is CodedField {
  return field in WORD_TESTS_BY_FIELD;
}

export function isDispositionField(field: ImportField): boolean {
  return field === "disposition" || field === "destination";
}

export function isFlagField(field: ImportField): field is "died" | "deleted" | "active" {
  return field === "died" || field === "deleted" || field === "active";
}

export function listFieldMeanings(field: CodedField): ValueMeaning[] {
  return VALUE_MEANING_NAMES.filter((meaning) => meaning in WORD_TESTS_BY_FIELD[field]);
}

/** Returns what `value` says in words, or undefined if it is a code or an unfamiliar phrase. */
export function findWordMeaning(field: CodedField, value: string): ValueMeaning | undefined {
  const wordTests: WordTests = WORD_TESTS_BY_FIELD[field];
  const text = value.slice(0, MAX_CODE_LENGTH);
  return (Object.keys(wordTests) as ValueMeaning[]).find((meaning) => wordTests[meaning]!(text));
}

/** Whether `value` is a number or an abbreviation, which only a code list can explain. */
export function isOpaqueCode(value: string): boolean {
  return /^(\d+|[a-z\d]{1,3})$/i.test(value);
}
