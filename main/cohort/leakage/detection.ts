// The label leakage check of a cohort build: fit the search, and select the leakage groups.
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import { compareStrings } from "../../lib/compare-strings.ts";
import { hashJson, hashToFraction } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import type { EligibleRow } from "../assemble.ts";
import type { CohortRules } from "../rules.ts";
import { isTrainOrDev } from "../splits.ts";
import type { LeakageCount, SiteLeakageCounts } from "./counts.ts";
import { findDateMentions, inferDateOrder } from "./date-mentions.ts";
import type { LabeledPatientNote } from "./evidence.ts";
import { attributePassages, type SelectedLeakageGroup, selectLeakageGroups } from "./group-selection.ts";
import { fittedSearchSetting } from "./leakage-repository.ts";
import { mineLeakagePhrases } from "./phrases.ts";
import type { PassageGroup } from "./redaction-policy.ts";
import type { LeakagePassage } from "./rule-matching.ts";
import { type FittedLeakageSearch, SCAN_VERSION } from "./search.ts";

export interface DetectedLeakage {
  groups: (PassageGroup & SelectedLeakageGroup)[];
  dateOrder: FittedLeakageSearch["dateOrder"];
  /** The passages of `groups`, for each row that has any. */
  passagesByRow: Map<EligibleRow, LeakagePassage[]>;
}

export interface LeakingRow {
  row: EligibleRow;
  /** Whether a leakage passage was removed from its note. */
  isRedacted: boolean;
  /** Whether models still read one. */
  isRetained: boolean;
}

/** Limits on the sample that phrases are mined from. A phrase too rare to appear in it cannot affect the results. */
const MAX_SAMPLE_CHARACTERS = 40_000_000;
const MAX_SAMPLE_NOTES = 20_000;
const DATE_ORDER_SAMPLE_NOTES = 300;

interface TrainDevNote extends LabeledPatientNote {
  row: EligibleRow;
}

function countPositives(rows: EligibleRow[]): number {
  return rows.filter(({ label }) => label === 1).length;
}

/** This is the leakage check's only source of labels for decisions, so test labels cannot influence it. */
function listTrainDevNotes(eligibleRows: EligibleRow[]): TrainDevNote[] {
  // Prevalence is by the imported site, even in a pooled study.
  const rowsBySite = Map.groupBy(eligibleRows.filter(isTrainOrDev), ({ stay, note }) => stay?.site ?? note.site);
  return [...rowsBySite.values()].flatMap((rows) => {
    const sitePrevalence = countPositives(rows) / rows.length;
    return rows.map((row) => ({ row, patient_id: row.patient_id, label: row.label, sitePrevalence }));
  });
}

/** Takes patients in a fixed pseudo-random order, until either sample limit is reached. */
function sampleTrainDevNotes(eligibleRows: EligibleRow[]) {
  const shuffledNotes = listTrainDevNotes(eligibleRows)
    .map((note) => ({ ...note, sortKey: hashToFraction("phrases", note.patient_id) }))
    .sort((a, b) => a.sortKey - b.sortKey);
  const notes: typeof shuffledNotes = [];
  let characterCount = 0;
  for (const note of shuffledNotes) {
    if (notes.length >= MAX_SAMPLE_NOTES || characterCount >= MAX_SAMPLE_CHARACTERS) break;
    notes.push(note);
    characterCount += note.row.note.length;
  }
  return { notes, characterCount };
}

/** Mines phrases and infers the date order from train and dev notes. The result is cached until its sample changes. */
export function fitLeakageSearch(db: Database, eligibleRows: EligibleRow[]): FittedLeakageSearch {
  const sample = sampleTrainDevNotes(eligibleRows);
  const sampleHash = hashJson(
    SCAN_VERSION,
    sample.notes.map(({ row, sortKey, label }) => [row.note.body_id, sortKey, label, row.site]),
  );
  const cachedSearch = fittedSearchSetting.read(db);
  if (cachedSearch?.sampleHash === sampleHash) return cachedSearch;
  const readText = createTextReader(db);
  const notes = sample.notes.map((note) => ({ ...note, readText: () => readText(note.row.note.body_id) }));
  const dates = notes.slice(0, DATE_ORDER_SAMPLE_NOTES).flatMap((note) => findDateMentions(note.readText(), 0));
  const search = {
    sampleHash,
    phrases: mineLeakagePhrases(notes, sample.characterCount),
    dateOrder: inferDateOrder(dates),
  };
  fittedSearchSetting.write(db, search);
  return search;
}

function shouldRedact({ id, isConclusive }: SelectedLeakageGroup, rules: CohortRules): boolean {
  if (rules.keepPassages.includes(id)) return false;
  return rules.cutPassages.includes(id) || (isConclusive && rules.outcomeText === "cut");
}

function countNotesAndPatients(leakingRows: LeakingRow[]): LeakageCount {
  return { noteCount: leakingRows.length, patientCount: new Set(leakingRows.map(({ row }) => row.patient_id)).size };
}

export function countLeakageBySite(leakingRows: LeakingRow[]): SiteLeakageCounts[] {
  const rowsBySite = Map.groupBy(leakingRows, ({ row }) => row.site);
  return Array.from(rowsBySite, ([site, rows]) => ({
    site,
    redacted: countNotesAndPatients(rows.filter(({ isRedacted }) => isRedacted)),
    retained: countNotesAndPatients(rows.filter(({ isRetained }) => isRetained)),
  })).sort((a, b) => compareStrings(a.site, b.site));
}

/** Selects the leakage groups, and decides which are redacted. `scannedPassagesByRow` has every eligible row. */
export function detectLeakage(
  scannedPassagesByRow: Map<EligibleRow, LeakagePassage[]>,
  rules: CohortRules,
  { phrases, dateOrder }: FittedLeakageSearch,
  hasDerivedLabels: boolean,
): DetectedLeakage {
  const scannedNotes = listTrainDevNotes([...scannedPassagesByRow.keys()]).map(({ row, ...note }) => ({
    ...note,
    passages: scannedPassagesByRow.get(row) ?? [],
    nextAdmissionDay: row.nextAdmission && toEpochDay(row.nextAdmission.admitted),
  }));
  const groups = selectLeakageGroups(scannedNotes, phrases, hasDerivedLabels).map((group) => ({
    ...group,
    source: "leakage" as const,
    isRedacted: shouldRedact(group, rules),
  }));
  const passagesByRow = new Map<EligibleRow, LeakagePassage[]>();
  for (const [row, scannedPassages] of scannedPassagesByRow) {
    const passages = scannedPassages.length > 0 ? attributePassages(scannedPassages, groups) : [];
    if (passages.length > 0) passagesByRow.set(row, passages);
  }
  return { groups, dateOrder, passagesByRow };
}
