/** Returns a pattern for a value that equals one of the space-separated `codes`, or that `textPattern` matches. */
function compileCodePattern(codes: string, textPattern: RegExp): RegExp {
  return new RegExp(`^(${codes.replaceAll(" ", "|")})$|${textPattern.source}`, "i");
}

/** The meanings that an encounter class can have, each with its values in HL7, OMOP, PCORnet or plain text. */
export const CODE_MEANINGS = {
  inpatient: {
    title: "Inpatient",
    standardValues: compileCodePattern(
      "i in ip ei imp inp inpt stationär acute nonac 9201 262 8717 8971 32037 38004284 38004515",
      /^(?!.*\b(non|not|pre|cancel|consult|out.?patient)).*(?<![a-z])in.?patient|^ordinary admission/,
    ),
  },
  not_inpatient: {
    title: "Not inpatient",
    standardValues: compileCodePattern(
      "o out op outpt ambulant e ed er a&e amb emer hh vr ss fld obs obsenc prenc av oa os ic is th snf hospice home cancelled planned " +
        "9202 9203 8756 8870 5083 32036 581458 581476 581477 581478 38004207",
      /^(?!.*(admi|(?<!non.?)in.?patient)).*(out.?patient|ambulatory|emergency|^e[dr] (only|visit)|observation|wellness|urgent.?care|virtual|tele(health|phone|medicine)|home.?(health|visit|care)|office.?visit|clinic\b|day.?(case|surgery|patient)|non.?in.?patient|error)/,
    ),
  },
  emergency: {
    title: "Emergency visit",
    standardValues: compileCodePattern("e ed er a&e emer 9203 8870", /^emergency/),
  },
} satisfies Record<string, { title: string; standardValues: RegExp }>;

export type CodeMeaning = keyof typeof CODE_MEANINGS;
export const CODE_MEANING_NAMES = Object.keys(CODE_MEANINGS) as [CodeMeaning, ...CodeMeaning[]];

/** Values are truncated to this length, so that a note in the wrong column cannot slow down the patterns. */
export const MAX_CODE_LENGTH = 200;

export function hasStandardMeaning(meaning: CodeMeaning, value: string): boolean {
  return CODE_MEANINGS[meaning].standardValues.test(value.slice(0, MAX_CODE_LENGTH));
}

/** 18842-5 is the LOINC code of a discharge summary, and 11490-0 that of a physician's. */
const DISCHARGE_SUMMARY_TYPE =
  /(disch(arge)?|\bd\/?c).?(summ|note|letter|report|narrative)|(^|:)(ds|dis|dsum|disch|discharge)$|epicrisis|18842-5|11490-0/i;

export function isDischargeSummaryType(type: string): boolean {
  return DISCHARGE_SUMMARY_TYPE.test(type);
}

/** Whether the type of a row's code says that it is a procedure, and not a diagnosis. */
export function isProcedureCodeType(codeType: string): boolean {
  return /^(pr|sg|op)$|(?<![a-z])(proc(edure)?s?|operation|operative|surgery|surgical|intervention|prcdr|pcs|px|cpt|hcpcs|opcs|achi)(?![a-z])|icd\d*(proc|pcs|px)/i.test(
    codeType,
  );
}

/** Whether a status marks a note or a row as deleted, cancelled or entered in error. */
export function isWithdrawnStatus(status: string): boolean {
  return /error|delet|cancel|retract|withdrawn|\bvoid|^inactive$/i.test(status) && !/disch/i.test(status);
}

/** Whether a status marks an encounter that has not taken place. */
export function isScheduledStatus(status: string): boolean {
  return /^(pre.?admi|planned|booked|scheduled|no.?show)/i.test(status);
}
