// Describes, for each field that decides a label or the choice of a note, how an unused column reveals that it holds that field.
import { parseYesNo } from "../parsing/cell-values.ts";
import { isDate } from "../parsing/dates.ts";
import { findListMeaning } from "../parsing/value-decoder.ts";
import { isDischargeSummaryType, isWithdrawnStatus } from "./code-meanings.ts";
import { DELETION_ATTRIBUTE_NAME } from "./column-name-patterns.ts";
import { type ColumnProfiler, computeFraction } from "./column-profiler.ts";
import type { ImportField } from "./fields.ts";
import { KNOWN_SUBJECT_NAME } from "./known-words.ts";
import { CODE_LISTS } from "./layouts.ts";
import { findWordMeaning, isOpaqueCode } from "./value-meanings.ts";

/** An unused column that has values. */
export interface CandidateColumn {
  name: string;
  /** The words of its name, in lower case. */
  words: string;
  values: string[];
  /** The distinct values, or none if there are too many. */
  categories: string[];
  profiler: ColumnProfiler;
}

export interface TableTraits {
  hasStays: boolean;
  hasNotes: boolean;
  /** Whether several rows have the ID of one note, note segment or stay. */
  hasRepeatedIds: boolean;
  /** Whether a stay can have several of the table's notes. */
  hasCompetingNotes: boolean;
}

export interface RoleRule {
  /** The proposed field, and then the alternatives. The rule applies if the table lacks the first. */
  fields: [ImportField, ...ImportField[]];
  appliesTo(traits: TableTraits): boolean;
  /** A column whose name matches this is proposed if its values are compatible. Patterns match `CandidateColumn.words`. */
  nameHint: RegExp;
  /** A column whose name matches this is never proposed. */
  excludedName?: RegExp;
  hasCompatibleValues(column: CandidateColumn): boolean;
  /** Whether the values suffice under any name. */
  hasConclusiveValues?(column: CandidateColumn, traits: TableTraits): boolean;
}

/** Longer values are comments, which can mention a death in passing. */
const MAX_LABEL_WORD_COUNT = 3;
/** A column with more labels than this must repeat them. */
const MAX_UNREPEATED_LABEL_COUNT = 8;
/** Three letters, or one outside ASCII, with no digit attached. */
const WORD = /(?<![\p{L}\d])\p{L}{3,}(?![\p{L}\d])|[^\P{L}a-z]/iu;
const FOREIGN_DEATH_NAME =
  /storben|sterbe|\btod|d[eé]c[eè][sd]|falleci|defunci|muerte|\bmorte|exitus|[oó]bito|overl(ed|ijd)|avlid|\bd[öø]d/;
export const DEATH_DATE_NAME = new RegExp(
  String.raw`death|\bdied\b|\bdod\b|deceas|\bdth\b|${FOREIGN_DEATH_NAME.source}`,
);
const DATE_NAME = /date|\bdt|dttm|time|\bts\b|\bday\b|instant|\b(on|at)$/;
/** A date of something other than the stay or the note. */
export const UNRELATED_DATE_NAME =
  /birth|\bdob\b|death|\bdod\b|follow|appoint|appt|extract|export|load|\betl\b|refresh|\brun\b|valid|delet|next|prev|prior|\bdue\b|expected|planned|onset|condition|problem|diag|\bdx\b|refer|insur|cover|enrol|eligib|consent|expir/;
/** A column about care that was given, and not about the row itself. */
const CLINICAL_NAME =
  /mental|legal|consent|marital|smok|employ|appoint|appt|follow|refer|claim|bill|order|insur|\bmed|drug|mood|social|hous|symptom|affect|behavio|alcohol|substance/;
const ID_SUFFIX = String.raw`( ?(id|ident|identifier|no|nr|num|nbr|number|key|ref|reference|code|sk|uid|hash|token))`;
const FLAG_WORDS = "(is|row|rec|record|note|doc|document|version|ver|enc|flag|flg|fl|ind|yn| )*";

/** A number is taken for a date only under a date-like name, because an ID or a postal code can resemble one. */
export function hasDates({ words, values }: CandidateColumn): boolean {
  const isDateValue = (value: string) => isDate(value) && (/\D/.test(value) || DATE_NAME.test(words));
  return computeFraction(values, isDateValue) > 0.5;
}

export function hasIds(column: CandidateColumn): boolean {
  const { values, profiler, name } = column;
  return computeFraction(values, (value) => /^\S+$/.test(value)) > 0.9 && !hasDates(column) && !profiler.isFlag(name);
}

const hasFlagValue = ({ name, values, profiler }: CandidateColumn, flag: number) =>
  profiler.isFlag(name) && values.some((value) => parseYesNo(value) === flag);

/** Whether it has at most a yes and a no in other spellings, such as "ja" and "nein", or "X" and a blank. */
const hasForeignFlags = (column: CandidateColumn) =>
  [1, 2].includes(column.categories.length) &&
  (column.categories.length > 1 || column.profiler.hasBlanks(column.name)) &&
  column.categories.some((value) => /^(\p{L}{1,5}|-1)$/u.test(value) && parseYesNo(value) === undefined);

const hasCodes = (column: CandidateColumn) =>
  column.categories.length > 1 && column.categories.every(isOpaqueCode) && !hasDates(column);

const hasLabels = (column: CandidateColumn) => column.categories.length > 1 && !hasDates(column);

const hasSmallIntegers = ({ values }: CandidateColumn) =>
  values.every((value) => /^\d{1,4}$/.test(value)) &&
  values.some((value) => Number(value) <= 1) &&
  new Set(values).size > 1;

/** Whether the values say how stays ended: in words, or in codes of one list that are not just small numbers. */
export function hasDispositions(column: CandidateColumn): boolean {
  const { name, categories, profiler } = column;
  const wordMeanings = categories.map((value) => findWordMeaning("disposition", value));
  // "Pass" is also a result, and "Psych unit" a ward.
  const isOutcome = (value: string) =>
    ["died", "on_leave", "against_advice"].includes(findWordMeaning("disposition", value) ?? "") &&
    !/^pass$/i.test(value);
  const hasTransfers = wordMeanings.every(Boolean) && categories.some((value) => /^transfer(red)?( to|$)/i.test(value));
  const hasShortLabels = computeFraction(categories, (value) => value.split(" ").length <= MAX_LABEL_WORD_COUNT) > 0.5;
  if ((hasShortLabels && categories.some(isOutcome)) || hasTransfers || profiler.isDisposition(name)) return true;
  const hasDistinctiveCode =
    categories.some((code) => /^0\d$|^[A-Z]{2}$|^\d{4}/.test(code)) ||
    (categories.includes("1") && categories.includes("20")) ||
    (categories.includes("19") && categories.includes("79"));
  return (
    hasDistinctiveCode &&
    categories.length > 1 &&
    CODE_LISTS.some((list) => {
      const meanings = categories.map((code) => findListMeaning(list, code) ?? findWordMeaning("disposition", code));
      const affectsLabels = meanings.includes("died") || meanings.includes("transferred");
      return meanings.every(Boolean) && meanings.includes("discharged") && affectsLabels;
    })
  );
}

const isOrdinaryEnding = (value: string) =>
  ["discharged", "unknown"].includes(findWordMeaning("disposition", value) ?? "");

/** Unlike `hasLabels`, accepts a single value, as in a small delivery, or in a column that is blank unless the patient died. */
const hasPossibleOutcomes = (column: CandidateColumn) =>
  hasLabels(column) ||
  (!hasDates(column) && column.categories.some((value) => !isOrdinaryEnding(value) && parseYesNo(value) !== 0));

const hasUnknownStatus = (column: CandidateColumn, field: "status" | "row_status") =>
  hasCodes(column) || (hasLabels(column) && column.categories.some((value) => !findWordMeaning(field, value)));

/**
 * Whether neither the name nor the values say what the column is about, so that it can hold any field, in any language.
 * Codes and flags count only if `includesCodes`, because most tables have some.
 */
export function isUnexplainedColumn(column: CandidateColumn, includesCodes: boolean): boolean {
  const { name, words, values, categories, profiler } = column;
  if (KNOWN_SUBJECT_NAME.test(words) || !hasPossibleOutcomes(column) || profiler.hasDiagnosisCodes(name)) return false;
  if (categories.length === 1 && !profiler.hasBlanks(name)) return false;
  if (categories.length > MAX_UNREPEATED_LABEL_COUNT && categories.length > values.length / 2) return false;
  const isUnexplained = (value: string) =>
    !isOrdinaryEnding(value) && (includesCodes || (WORD.test(value) && parseYesNo(value) === undefined));
  return categories.some(isUnexplained) && computeFraction(categories, (value) => /[.!?]$/.test(value)) < 0.5;
}

export const DISPOSITION_RULE: Omit<RoleRule, "fields"> = {
  appliesTo: ({ hasStays }) => hasStays,
  nameHint:
    /entlass|austritt|sortie|salida|egreso|ontslag|dimiss|utskriv|^(is |was )?(transfer(red)?|xfer)( out)?( to| flag| ind| yn)?$|dispo|\bdisp\b|outcome|\bdest|\bstus\b|alive|surviv|vital|^(pat(ient)? |pt )?stat(us)?( c(ode|d))?$|(disch|dsch|\bdi?[sc]\b|^dis|\bsep|exit|\bend|left|leav|releas).*(stat|type|typ\b|mode|meth|reason|rsn|code|\bcd\b|\bto\b|loc|place|result|kind|categ|how)|(stat|type|mode|meth|reason|how).*(disch|dsch|\bdc\b|\bsep|exit|\bend|left)/,
  excludedName:
    /\b(ward|unit|dept|department|service|spec\w*|doctor|provider|physician|diag\w*|dgns|dx|icd|drg|meds?|dow|days?|year|month|hour|score|summary|site|age|los|length|count|bed|room|admi\w*|adm|source|origin|cause|zip|state|family|mother|father|spouse|legal|hold|prior|prev\w*)\b/,
  hasCompatibleValues: hasPossibleOutcomes,
  hasConclusiveValues: hasDispositions,
};

/** In order of precedence, because a column is proposed for only one field. */
export const ROLE_RULES: RoleRule[] = [
  {
    fields: ["patient_id"],
    appliesTo: ({ hasStays, hasNotes }) => hasStays || hasNotes,
    nameHint: new RegExp(
      String.raw`\b(pat|patient|pt|person|subj|subject|client|member|bene|beneficiary|consumer|participant|individual|service user|nhs|chart|medical record)${ID_SUFFIX}?$|\b(mrn|urn?|mpi|pid|hospital (no|number))\b`,
    ),
    hasCompatibleValues: hasIds,
  },
  {
    fields: ["encounter_id"],
    appliesTo: ({ hasStays, hasNotes }) => hasStays || hasNotes,
    nameHint: new RegExp(
      String.raw`\b(enc|encounter|visit|stay|spell|adm|admit|admission|hospitali[sz]ation|episode|case|account|acct|contact)${ID_SUFFIX}$|^(spell|stay|visit|episode|admission|fin|har)$`,
    ),
    hasCompatibleValues: hasIds,
  },
  {
    fields: ["note_id"],
    appliesTo: ({ hasNotes }) => hasNotes,
    nameHint: new RegExp(String.raw`\b(note|doc|document|report|letter|summary|text)${ID_SUFFIX}$`),
    hasCompatibleValues: hasIds,
  },
  {
    fields: ["deleted"],
    appliesTo: () => true,
    nameHint:
      /delet|\bdel\b|void|cancel|retract|error|withdr|invalid|remov|struck|strike|purg|expung|obsolet|inactiv|retir|eras|revok|annul|discard|rescind|nullif|trash|wrong|misfil|storn|l(ö|oe)sch|supprim|anulad|eliminad/,
    excludedName: CLINICAL_NAME,
    hasCompatibleValues: (column) =>
      hasFlagValue(column, 1) ||
      hasForeignFlags(column) ||
      (DELETION_ATTRIBUTE_NAME.test(column.words) && column.profiler.hasBlanks(column.name)) ||
      hasDates(column),
  },
  {
    fields: ["active"],
    appliesTo: () => true,
    nameHint: new RegExp(`^${FLAG_WORDS}(curr(ent)?|latest|newest|most recent|active|valid|live)${FLAG_WORDS}$`),
    hasCompatibleValues: (column) => hasFlagValue(column, 0) && hasFlagValue(column, 1),
  },
  {
    fields: ["deleted"],
    appliesTo: () => true,
    nameHint: /supersed|replaced|outdated/,
    hasCompatibleValues: (column) => hasFlagValue(column, 1),
  },
  {
    fields: ["valid_until"],
    appliesTo: ({ hasRepeatedIds }) => hasRepeatedIds,
    nameHint:
      /(valid|eff|active|row|rec|version|current|sys).*(until|till|\bto\b|end|thru|through)|end eff|supersed|replaced|expir/,
    hasCompatibleValues: hasDates,
  },
  {
    fields: ["version", "line"],
    appliesTo: ({ hasNotes, hasRepeatedIds }) => hasNotes && hasRepeatedIds,
    nameHint: /vers|\bver\b|\brev|edit|amend|updat|updt|modif|chang|generation|iteration|valid from/,
    hasCompatibleValues: (column) => hasDates(column) || column.values.every((value) => /^v?[\d.]+$/i.test(value)),
  },
  {
    fields: ["line", "version"],
    appliesTo: ({ hasNotes, hasRepeatedIds }) => hasNotes && hasRepeatedIds,
    nameHint: /line|seq|part|piece|chunk|segment|frag|\bord|\bpos|page/,
    hasCompatibleValues: hasSmallIntegers,
    hasConclusiveValues: hasSmallIntegers,
  },
  {
    fields: ["death_date"],
    appliesTo: ({ hasNotes, hasStays }) => hasStays || !hasNotes,
    nameHint: DEATH_DATE_NAME,
    hasCompatibleValues: hasDates,
  },
  {
    fields: ["born"],
    appliesTo: ({ hasNotes, hasStays }) => hasStays || !hasNotes,
    nameHint: /birth|\bdob\b|\bborn\b/,
    excludedName: /child|baby|mother/,
    hasCompatibleValues: hasDates,
  },
  {
    fields: ["died"],
    appliesTo: ({ hasStays }) => hasStays,
    nameHint: new RegExp(String.raw`death|died|dead|deceas|mortal|expire|\bdth\b|fatal|${FOREIGN_DEATH_NAME.source}`),
    excludedName: /\d|year|after|post|family|wish|thought|risk|hold|order|cause|place/,
    hasCompatibleValues: (column) => hasFlagValue(column, 1) || hasForeignFlags(column),
  },
  { ...DISPOSITION_RULE, fields: ["disposition"] },
  { ...DISPOSITION_RULE, fields: ["destination"] },
  {
    fields: ["class"],
    appliesTo: ({ hasStays }) => hasStays,
    nameHint:
      /class|setting|in ?out|care (level|type)|level of care|(enc|visit|stay|pat|contact|case|episode)\w* (kind|type|typ|categ)/,
    excludedName: /adm|fin|pay|insur|drg|social|drug|bed|room|accom/,
    hasCompatibleValues: hasCodes,
    hasConclusiveValues: ({ name, profiler }) => profiler.isEncounterClass(name),
  },
  {
    fields: ["type"],
    appliesTo: ({ hasNotes, hasCompetingNotes }) => hasNotes && hasCompetingNotes,
    nameHint:
      /type|\btyp\b|kind|class|categ|title|\bform\b|template|(note|doc|document|report|event) (name|desc|code|cd)/,
    excludedName: /author|provider|user|staff|\bpat|\benc|visit|adm|mime|content|file|format|value/,
    hasCompatibleValues: hasLabels,
    hasConclusiveValues: ({ categories }) => categories.length > 1 && categories.some(isDischargeSummaryType),
  },
  {
    fields: ["status"],
    appliesTo: ({ hasNotes }) => hasNotes,
    nameHint: /\bstat(e|us)?\b|status/,
    excludedName: new RegExp(`${CLINICAL_NAME.source}|disch|\\bpat|^state$|addr|vital`),
    hasCompatibleValues: (column) => hasUnknownStatus(column, "status"),
    hasConclusiveValues: ({ categories }) =>
      categories.some((value) => isWithdrawnStatus(value) || findWordMeaning("status", value) === "draft"),
  },
  {
    fields: ["row_status"],
    appliesTo: ({ hasStays }) => hasStays,
    nameHint: /(enc|visit|stay|row|rec|adm)\w* .*stat/,
    excludedName: CLINICAL_NAME,
    hasCompatibleValues: (column) => hasUnknownStatus(column, "row_status"),
    hasConclusiveValues: ({ categories }) => categories.some(isWithdrawnStatus),
  },
  {
    fields: ["filed"],
    appliesTo: ({ hasNotes }) => hasNotes,
    nameHint: /sign|\bfile|creat|author|writ|\bent(er|ry)|note|\bdoc|record|chart|dictat|final|complet|verif/,
    excludedName: new RegExp(`${UNRELATED_DATE_NAME.source}|\\badm|disch|\\b(dc|dis|enc|encounter|visit|stay)\\b`),
    hasCompatibleValues: hasDates,
    // Beside the dates of a stay, another date is as likely to be about the stay.
    hasConclusiveValues: (column, { hasStays }) => !hasStays && hasDates(column),
  },
];
