// Disclosure control for the participant flow and the baseline characteristics.
import { mean, quantile, sampleStandardDeviation, sum } from "simple-statistics";
import { EXCLUSION_TITLES, type Split } from "../../cohort/rules.ts";
import type { DisclosedCount, DisclosureControl } from "../../evaluate/disclosure.ts";
import type { ExcludedRow, IncludedNote } from "../../evaluate/evaluation-repository.ts";
import { filterReadmitted, type PatientOutcome } from "../../evaluate/evaluation-sample.ts";
import { CHARACTERISTIC_VARIABLES, NOT_RECORDED } from "../../evaluate/subgroups.ts";
import type { SiteGroup, SiteGrouping } from "./sites.ts";

export interface ParticipantFlow {
  /** The number of rows before exclusions. Null if the excluded rows are a small cell, which it would reveal. */
  totalCount: DisclosedCount;
  /** Each `reason` appears in results.json. */
  exclusions: { reason: string; count: number }[];
  /** Among the stays that were excluded for a late note. */
  lateNoteReadmissionRate: number | null;
}

/** A column of the characteristics table: the notes of one site, split or outcome. */
export interface CharacteristicsColumn {
  title: string;
  noteCount: number;
  age: { mean: number; sd: number } | null;
  /** In characters. */
  noteLength: { q1: number; median: number; q3: number };
  /** Indexed by variable, then by category. */
  categoryCounts: DisclosedCount[][];
}

export interface CohortCharacteristics {
  /** A variable that the data lacks has no categories. */
  variables: { name: string; categories: string[] }[];
  overall: CharacteristicsColumn;
  bySite: CharacteristicsColumn[];
  bySplit: CharacteristicsColumn[];
  byOutcome: CharacteristicsColumn[];
}

const EXCLUSION_REASON_TITLES = { ...EXCLUSION_TITLES, no_summary: "Not summarized" };
const MAX_CATEGORY_COUNT = 8;
const OTHER_CATEGORY = "Other";

interface ExclusionPartition {
  reasons: { title: string; rows: PatientOutcome[] }[];
  /** Null unless their readmission rate can be published. */
  lateNoteRows: PatientOutcome[] | null;
}

/** Returns the rows behind each published exclusion count, or null if all of them together are a small cell. */
export function partitionExclusions(
  excludedRows: ExcludedRow[],
  suppressedNotes: IncludedNote[],
  disclosure: DisclosureControl,
): ExclusionPartition | null {
  const rowsByReason: Map<string, PatientOutcome[]> = Map.groupBy(excludedRows, ({ reason }) => reason);
  const reasons = Object.entries(EXCLUSION_REASON_TITLES).map(([reason, title]) => ({
    title,
    rows: rowsByReason.get(reason) ?? [],
  }));
  // The suppressed notes are a small cell or empty, so they never appear under their own title.
  const { separate, merged } = disclosure.mergeSmallGroups(
    [...reasons, { title: "", rows: suppressedNotes }],
    (rows) => !disclosure.hasSmallCell(rows),
  );
  const mergedRows = merged.flatMap(({ rows }) => rows);
  if (disclosure.hasSmallCell(mergedRows)) return null;

  if (disclosure.omitsBreakdowns) {
    const rows = [...separate.flatMap((reason) => reason.rows), ...mergedRows];
    return { reasons: rows.length > 0 ? [{ title: "Reasons withheld", rows }] : [], lateNoteRows: null };
  }

  const nameableReason = merged.find(({ rows }) => !disclosure.hasSmallCell(rows));
  const mergedTitle = nameableReason ? `${nameableReason.title}, or a rarer reason` : "Other reasons";
  const lateNoteRows = separate.find(({ title }) => title === EXCLUSION_REASON_TITLES.late_note)?.rows ?? [];
  const canReportLateNotes = lateNoteRows.length > 0 && disclosure.canReportMetrics(lateNoteRows);
  return {
    reasons: [...separate, { title: mergedTitle, rows: mergedRows }].filter(({ rows }) => rows.length > 0),
    lateNoteRows: canReportLateNotes ? lateNoteRows : null,
  };
}

export function discloseParticipantFlow(
  excludedRows: ExcludedRow[],
  { groups, suppressedNotes }: SiteGrouping,
  disclosure: DisclosureControl,
): ParticipantFlow {
  const partition = partitionExclusions(excludedRows, suppressedNotes, disclosure);
  if (!partition) return { totalCount: null, exclusions: [], lateNoteReadmissionRate: null };
  const { reasons, lateNoteRows } = partition;
  return {
    totalCount: excludedRows.length + suppressedNotes.length + sum(groups.map(({ notes }) => notes.length)),
    exclusions: reasons.map(({ title, rows }) => ({ reason: title, count: rows.length })),
    lateNoteReadmissionRate: lateNoteRows && filterReadmitted(lateNoteRows).length / lateNoteRows.length,
  };
}

interface CategoricalVariable {
  name: string;
  categories: string[];
  /** Returns one of `categories`, unless there are none. */
  getCategory(note: IncludedNote): string;
}

/** Returns the common categories, largest first (age bands by age), then "Other" for the rare ones, then any "Not recorded". */
function selectCategories(notesByValue: Map<string, IncludedNote[]>, disclosure: DisclosureControl): string[] {
  const recorded = [...notesByValue].filter(([value]) => value !== NOT_RECORDED);
  if (recorded.length === 0) return [];
  const common = recorded
    .filter(([value, notes]) => value !== OTHER_CATEGORY && disclosure.roundCount(notes) !== null)
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_CATEGORY_COUNT);
  // A small "Other" would force a second category to be suppressed in every column, so it absorbs the smallest instead.
  const isOtherTooSmall = () => {
    const otherNotes = recorded.filter((entry) => !common.includes(entry)).flatMap(([, notes]) => notes);
    return otherNotes.length > 0 && disclosure.roundCount(otherNotes) === null;
  };
  while (common.length > 1 && isOtherTooSmall()) common.pop();
  // Only labels that start with a number, such as age bands, are reordered.
  const categories = common.map(([value]) => value).sort((a, b) => Number.parseInt(a) - Number.parseInt(b) || 0);
  if (categories.length < recorded.length) categories.push(OTHER_CATEGORY);
  return notesByValue.has(NOT_RECORDED) ? [...categories, NOT_RECORDED] : categories;
}

function categorizeVariables(notes: IncludedNote[], disclosure: DisclosureControl): CategoricalVariable[] {
  return Object.entries(CHARACTERISTIC_VARIABLES).map(([name, readValue]) => {
    const getValue = (note: IncludedNote) => readValue(note) || NOT_RECORDED;
    const categories = selectCategories(Map.groupBy(notes, getValue), disclosure);
    return {
      name,
      categories,
      getCategory(note) {
        const value = getValue(note);
        return categories.includes(value) ? value : OTHER_CATEGORY;
      },
    };
  });
}

function discloseColumn(
  title: string,
  notes: IncludedNote[],
  variables: CategoricalVariable[],
  disclosure: DisclosureControl,
): CharacteristicsColumn {
  const notesWithAge = notes.filter(({ age }) => typeof age === "number");
  const ages = notesWithAge.flatMap(({ age }) => age ?? []);
  const canReportAge = ages.length > 1 && !disclosure.hasSmallCell(notesWithAge);
  const lengths = notes.map(({ length }) => length);
  // An exact quartile is the length of one note, so each is rounded to two significant digits.
  const [q1, median, q3] = quantile(lengths, [0.25, 0.5, 0.75]).map((length) => Number(length.toPrecision(2)));
  return {
    title,
    noteCount: notes.length,
    age: canReportAge ? { mean: mean(ages), sd: sampleStandardDeviation(ages) } : null,
    noteLength: { q1: q1!, median: median!, q3: q3! },
    categoryCounts: variables.map((variable) => {
      const notesByCategory = Map.groupBy(notes, (note) => variable.getCategory(note));
      return disclosure.roundPartition(variable.categories.map((category) => notesByCategory.get(category) ?? []));
    }),
  };
}

/**
 * Every column is a union of cells whose sizes the table of sites publishes, so its total reveals nothing new.
 * Each of `detailedGroups` gets a column of its own.
 */
export function discloseCharacteristics(
  groups: SiteGroup[],
  detailedGroups: SiteGroup[],
  disclosure: DisclosureControl,
): CohortCharacteristics {
  const allNotes = groups.flatMap(({ notes }) => notes);
  const variables = categorizeVariables(allNotes, disclosure);
  const buildColumn = (title: string, notes: IncludedNote[]) => discloseColumn(title, notes, variables, disclosure);
  /** Returns a column for each of `titles` that has notes. */
  const buildStrata = (sites: SiteGroup[], titles: string[], getTitle: (note: IncludedNote) => string) => {
    const notesByTitle = Map.groupBy(
      sites.flatMap(({ notes }) => notes),
      getTitle,
    );
    return titles.flatMap((title) => {
      const notes = notesByTitle.get(title);
      return notes ? [buildColumn(title, notes)] : [];
    });
  };

  const groupsWithSplits = groups.filter(({ counts }) => counts.testCount !== null);
  const splitTitles: Record<Split, string> = groupsWithSplits.every(({ counts }) => counts.devCount !== null)
    ? { train: "Train", dev: "Dev", test: "Test" }
    : { train: "Train and dev", dev: "Train and dev", test: "Test" };
  const groupsWithOutcomes = groups.filter(({ counts }) => counts.readmissionCount !== null);
  return {
    variables: variables.map(({ name, categories }) => ({ name, categories })),
    overall: buildColumn("All", allNotes),
    bySite: groups.length > 1 ? detailedGroups.map(({ counts, notes }) => buildColumn(counts.site, notes)) : [],
    bySplit: buildStrata(groupsWithSplits, [...new Set(Object.values(splitTitles))], ({ split }) => splitTitles[split]),
    byOutcome: buildStrata(groupsWithOutcomes, ["Readmitted", "Not readmitted"], ({ label }) =>
      label === 1 ? "Readmitted" : "Not readmitted",
    ),
  };
}
