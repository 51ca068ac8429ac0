// Compares any two runs by a paired difference in AUROC at each site, on the notes that both have scored.
import { isDeepStrictEqual } from "node:util";
import { listPredictions, type ModelRun } from "../../classify/run-repository.ts";
import { getSpecInputs } from "../../classify/spec.ts";
import { getCurrentCohort } from "../../cohort/cohort-repository.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import type { Interval } from "../../evaluate/bootstrap.ts";
import { formatStratifiedAurocTitle } from "../../evaluate/calendar-periods.ts";
import { type IncludedNote, listIncludedNotes } from "../../evaluate/evaluation-repository.ts";
import type { ModelScores } from "../../evaluate/evaluation-sample.ts";
import { formatHospitalScoreTitle, HOSPITAL_SCORE_MODEL, listHospitalScores } from "../../evaluate/hospital-scores.ts";
import { compareScores } from "../../evaluate/paired-comparison.ts";
import { compareStrings } from "../../lib/compare-strings.ts";
import { UserError } from "../../lib/errors.ts";
import { formatList } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { type ComparableRun, listComparableRuns } from "./comparable-runs.ts";
import type { CompareOptions } from "./options.ts";
import { scoreColumnsCache } from "./review-repository.ts";

export interface SiteComparison {
  site: string;
  noteCount: number;
  /** Null if the notes have too few of one outcome. The difference is the first run minus the second. */
  estimate: {
    aurocTitle: string;
    firstAuroc: number;
    secondAuroc: number;
    difference: number;
    interval: Interval;
    p: number;
  } | null;
}

export interface RunComparison {
  firstTitle: string;
  secondTitle: string;
  usesTestSplit: boolean;
  sites: SiteComparison[];
}

interface ScoreSource {
  name: string;
  title: string;
  /** Returns each seed's scores at `site`, by note id. */
  readScores(site: string): Map<string, number>[];
}

/** A test note is one without a held-out score, so a run from an earlier split never scores a note that it was fitted on. */
function readRunScores(db: Database, run: ModelRun, usesTestSplit: boolean): Map<string, number> {
  const scores = new Map<string, number>();
  for (const { note_id: noteId, probability, held_out: heldOut } of listPredictions(db, run.id))
    if ((heldOut === null) === usesTestSplit) scores.set(noteId, heldOut ?? probability!);
  return scores;
}

function createRunSource(db: Database, run: ComparableRun, rules: CohortRules, usesTestSplit: boolean): ScoreSource {
  const readScores = (site: string) =>
    (run.runsBySite.get(site) ?? []).map((seedRun) => {
      const { spec } = seedRun;
      if (isDeepStrictEqual(getSpecInputs(spec).outcome, getSpecInputs({ ...spec, cohortRules: rules }).outcome))
        return readRunScores(db, seedRun, usesTestSplit);
      throw new UserError("failed_precondition", `${run.title} was trained for another outcome than the cohort's.`);
    });
  return { name: run.name, title: run.title, readScores };
}

function describeScoreColumn(column: string): { name: string; title: string } {
  return { name: `${HOSPITAL_SCORE_MODEL}:${column}`, title: formatHospitalScoreTitle(column) };
}

function listHospitalScoreSources(db: Database, notes: IncludedNote[]): ScoreSource[] {
  return listHospitalScores(db, notes).map(({ column, valuesByNoteId }) => ({
    ...describeScoreColumn(column),
    readScores: () => [valuesByNoteId],
  }));
}

/** `name` may omit an input of "all". */
function findSource(sources: ScoreSource[], name: string): ScoreSource {
  const fullName = name.replace(/^[^:@]+(?=@|$)/, "$&:all");
  const source = sources.find((candidate) => candidate.name === fullName);
  if (source) return source;
  if (sources.length === 0) throw new UserError("failed_precondition", "No model has been trained yet. Train first.");
  const choices = formatList(
    sources.map((candidate) => candidate.name),
    "disjunction",
  );
  throw new UserError("not_found", `There is no run ${name}. Choose ${choices}.`);
}

function compareAtSite(site: string, siteNotes: IncludedNote[], sources: ScoreSource[]): SiteComparison | undefined {
  const seedScoresBySource = sources.map((source) => source.readScores(site));
  if (seedScoresBySource.some(({ length }) => length === 0)) return undefined;
  const allScores = seedScoresBySource.flat();
  const notes = siteNotes.filter(({ note_id }) => allScores.every((scores) => scores.has(note_id)));
  if (notes.length === 0) return undefined;
  const [first, second] = seedScoresBySource.map((seedScores, index): ModelScores => ({
    model: sources[index]!.name,
    input: "",
    runs: seedScores.map((scores) => ({
      probabilities: Float64Array.from(notes, ({ note_id }) => scores.get(note_id)!),
      risks: undefined,
    })),
  }));
  const comparison = compareScores(notes, first!, second!);
  if (!comparison) return { site, noteCount: notes.length, estimate: null };
  const { periodMonths, firstAuroc, secondAuroc, difference, interval, p } = comparison;
  const aurocTitle = formatStratifiedAurocTitle(periodMonths);
  return { site, noteCount: notes.length, estimate: { aurocTitle, firstAuroc, secondAuroc, difference, interval, p } };
}

/** Returns the names and titles of everything that `compareRuns` accepts. */
export function listComparisonChoices(db: Database): { name: string; title: string }[] {
  const runChoices = listComparableRuns(db).map(({ name, title }) => ({ name, title }));
  return [...runChoices, ...scoreColumnsCache.get(db).map(describeScoreColumn)];
}

/** The labels and splits are those of the current cohort. */
export function compareRuns(db: Database, { first, second, test }: CompareOptions): RunComparison {
  const cohort = getCurrentCohort(db);
  if (!cohort) throw new UserError("failed_precondition", "The cohort is missing or stale. Build the cohort first.");
  const includedNotes = listIncludedNotes(db);
  const sources = [
    ...listComparableRuns(db).map((run) => createRunSource(db, run, cohort.rules, test)),
    ...listHospitalScoreSources(db, includedNotes),
  ];
  const firstSource = findSource(sources, first);
  const secondSource = findSource(sources, second);
  if (firstSource === secondSource) throw new UserError("invalid_argument", "Choose two different runs.");
  const notes = includedNotes
    .filter(({ split }) => (split === "test") === test)
    .sort((a, b) => compareStrings(a.site, b.site) || compareStrings(a.note_id, b.note_id));
  const sites = [...Map.groupBy(notes, ({ site }) => site)].flatMap(
    ([site, siteNotes]) => compareAtSite(site, siteNotes, [firstSource, secondSource]) ?? [],
  );
  if (sites.length === 0)
    throw new UserError(
      "failed_precondition",
      `${firstSource.title} and ${secondSource.title} have scored no note in common.`,
    );
  return { firstTitle: firstSource.title, secondTitle: secondSource.title, usesTestSplit: test, sites };
}
