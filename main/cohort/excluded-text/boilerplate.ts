// The boilerplate search of a cohort build: sample the notes, mine the passages, and estimate what skipping them saves.
import { sum } from "simple-statistics";
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import { formatEpochDay } from "../../lib/calendar.ts";
import { hashJson, hashToFraction } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import type { EligibleRow } from "../assemble.ts";
import { boilerplateSearchSetting } from "../leakage/leakage-repository.ts";
import { BOILERPLATE_ID_PREFIX, PADDING_GROUP_ID, type PassageGroup } from "../leakage/redaction-policy.ts";
import type { CohortRules } from "../rules.ts";
import { type BoilerplatePassage, mineBoilerplate } from "./boilerplate-mining.ts";
import { type BoilerplateSaving, estimateTokenCount } from "./boilerplate-saving.ts";
import { createTextRedactor } from "./text-redactor.ts";

/** The cached result of `mineBoilerplate`. */
export interface BoilerplateSearch {
  /** Identifies the sample that the passages were mined from. */
  sampleHash: string;
  passages: BoilerplatePassage[];
}

export interface BoilerplateFindings {
  /** The passages and the padding. Each has its estimated number of notes. */
  groups: (PassageGroup & { noteCount: number })[];
  /** Of the groups that the rules would skip. Null if that is too little to offer. */
  saving: BoilerplateSaving | null;
}

/** Increment it whenever the same sample would give different passages. */
const SEARCH_VERSION = 1;
const TARGET_SAMPLE_CHARACTERS = 8_000_000;
const MIN_STRATUM_SAMPLE_SIZE = 16;
const MAX_STRATUM_SAMPLE_SIZE = 100;
const SAVING_SAMPLE_SIZE = 200;
const MIN_OFFERED_TOKEN_FRACTION = 0.02;

function countCharacters(rows: EligibleRow[]): number {
  return sum(rows.map(({ note }) => note.length));
}

/** Sorts by a hash, so that a sample of the first rows changes little when notes are added. */
function shuffleRows(rows: EligibleRow[]): EligibleRow[] {
  return rows
    .map((row) => ({ row, sortKey: hashToFraction("boilerplate", row.note.note_id) }))
    .sort((a, b) => a.sortKey - b.sortKey)
    .map(({ row }) => row);
}

function getQuarter(epochDay: number | null): { year: number | null; quarter: number | null } {
  if (epochDay === null) return { year: null, quarter: null };
  const [year, month] = formatEpochDay(epochDay).split("-").map(Number);
  return { year: year!, quarter: Math.ceil(month! / 3) };
}

/** Samples each quarter of each imported site, even in a pooled study. */
function sampleStrata(shuffledRows: EligibleRow[]) {
  const quarterByDay = new Map<number | null, ReturnType<typeof getQuarter>>();
  const getStratum = ({ stay, note, dischargeDay }: EligibleRow) => ({
    site: stay?.site ?? note.site ?? "",
    ...quarterByDay.getOrInsertComputed(dischargeDay, getQuarter),
  });
  const strata = [...Map.groupBy(shuffledRows, (row) => Object.values(getStratum(row)).join()).values()];
  const meanLength = countCharacters(shuffledRows) / shuffledRows.length;
  const affordableSize = Math.floor(TARGET_SAMPLE_CHARACTERS / meanLength / strata.length);
  const sampleSize = Math.max(MIN_STRATUM_SAMPLE_SIZE, Math.min(MAX_STRATUM_SAMPLE_SIZE, affordableSize));
  return strata.map((rows) => {
    const rowByPatient = new Map<string, EligibleRow>();
    for (const row of rows) if (rowByPatient.size < sampleSize) rowByPatient.getOrInsert(row.patient_id, row);
    return { ...getStratum(rows[0]!), noteCount: rows.length, rows: [...rowByPatient.values()] };
  });
}

function searchBoilerplate(db: Database, shuffledRows: EligibleRow[]): BoilerplatePassage[] {
  const strata = sampleStrata(shuffledRows);
  const sampleHash = hashJson(
    SEARCH_VERSION,
    strata.map(({ rows, ...stratum }) => [stratum, rows.map(({ patient_id, note }) => [patient_id, note.body_id])]),
  );
  const cachedSearch = boilerplateSearchSetting.read(db);
  if (cachedSearch?.sampleHash === sampleHash) return cachedSearch.passages;
  const readText = createTextReader(db);
  const passages = mineBoilerplate(
    strata.map(({ rows, ...stratum }) => ({
      ...stratum,
      notes: rows.map(({ patient_id, note }) => ({ patientId: patient_id, text: readText(note.body_id) })),
    })),
  );
  boilerplateSearchSetting.write(db, { sampleHash, passages });
  return passages;
}

/** Applies `groups` to a random sample, and scales its token counts to all of `shuffledRows`. */
function estimateSaving(db: Database, shuffledRows: EligibleRow[], groups: PassageGroup[]) {
  const readText = createTextReader(db);
  const redactText = createTextRedactor(groups);
  const sample = shuffledRows.slice(0, SAVING_SAMPLE_SIZE);
  const notes = sample.map(({ note }) => {
    const text = readText(note.body_id);
    const tokenCount = estimateTokenCount(text);
    const { text: keptText, hasPadding } = redactText(text, []);
    return { tokenCount, keptTokenCount: keptText === text ? tokenCount : estimateTokenCount(keptText), hasPadding };
  });
  const scale = countCharacters(shuffledRows) / countCharacters(sample);
  const tokenCount = sum(notes.map((note) => note.tokenCount));
  const keptTokenCount = sum(notes.map((note) => note.keptTokenCount));
  const paddedFraction = notes.filter(({ hasPadding }) => hasPadding).length / sample.length;
  return {
    saving: {
      tokenCount: Math.round(scale * tokenCount),
      savedTokenCount: Math.round(scale * (tokenCount - keptTokenCount)),
    },
    paddedNoteCount: Math.round(paddedFraction * shuffledRows.length),
  };
}

/** Searches the unredacted notes of `eligibleRows`. The passages are cached until their sample changes. */
export function findBoilerplate(db: Database, eligibleRows: EligibleRow[], rules: CohortRules): BoilerplateFindings {
  if (eligibleRows.length === 0) {
    boilerplateSearchSetting.remove(db);
    return { groups: [], saving: null };
  }
  const shuffledRows = shuffleRows(eligibleRows);
  const createGroup = (id: string, phrase: string | null, noteCount: number) => ({
    id,
    source: "boilerplate" as const,
    phrase,
    isRedacted: !rules.keepPassages.includes(id),
    noteCount,
  });
  const passageGroups = searchBoilerplate(db, shuffledRows).map(({ text, noteCount }) =>
    createGroup(BOILERPLATE_ID_PREFIX + hashJson(text).slice(0, 6), text, noteCount),
  );
  const paddingGroup = createGroup(PADDING_GROUP_ID, null, 0);
  const { saving, paddedNoteCount } = estimateSaving(db, shuffledRows, [...passageGroups, paddingGroup]);
  const isSkipping = rules.boilerplate === "skip";
  const isWorthOffering =
    passageGroups.length > 0 || saving.savedTokenCount >= MIN_OFFERED_TOKEN_FRACTION * saving.tokenCount;
  if (!isSkipping && !isWorthOffering) return { groups: [], saving: null };
  const groups = [...passageGroups, { ...paddingGroup, noteCount: paddedNoteCount }].map((group) => ({
    ...group,
    isRedacted: group.isRedacted && (isSkipping || rules.cutPassages.includes(group.id)),
  }));
  return { groups, saving };
}
