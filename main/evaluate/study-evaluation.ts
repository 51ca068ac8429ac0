// Loads a study's stored predictions for evaluation.
import { getFamily } from "../classify/families.ts";
import { computeSelectionScore, type SelectionCandidate, selectModel } from "../classify/model-selection.ts";
import { getHeldOutScores, listPredictions, type ModelRun } from "../classify/run-repository.ts";
import { describeStaleRuns, getRunStatus, type RunStatus } from "../classify/run-status.ts";
import { UserError } from "../lib/errors.ts";
import type { Database } from "../storage/study.ts";
import { type IncludedNote, listIncludedNotes } from "./evaluation-repository.ts";
import type { RunScores } from "./evaluation-sample.ts";
import { type EvaluatedModel, evaluateSite, type SiteEvaluation, type SiteTestScores } from "./evaluation.ts";
import { compareModelOrder } from "./model-metrics.ts";

interface SiteCandidate extends EvaluatedModel, SelectionCandidate {
  /** The stored run of each seed, in the same order as `runs`. */
  seedRuns: ModelRun[];
}

export interface SiteModels extends SiteTestScores<SiteCandidate> {
  notes: IncludedNote[];
}

/** Throws a `UserError` with the reason unless at least one run is reportable and did not fail. */
export function getReportableRuns(db: Database): RunStatus {
  const status = getRunStatus(db);
  const { runs, stale } = status;
  if (runs.some(({ failure }) => !failure)) return status;
  const [failedRun] = runs;
  if (failedRun) throw new UserError("failed_precondition", `Every run failed. ${failedRun.failure}`);
  if (stale.length === 0) throw new UserError("failed_precondition", "No model has been trained yet. Train first.");
  throw new UserError(
    "failed_precondition",
    `The results are stale. ${describeStaleRuns(stale).join(" ")} Train again.`,
  );
}

type NoteGetter = (noteId: string) => IncludedNote;

function loadRunPredictions(db: Database, run: ModelRun, getNote: NoteGetter) {
  const predictions = listPredictions(db, run.id);
  const testRows = predictions.filter(
    ({ note_id, held_out }) => held_out === null && getNote(note_id).split === "test",
  );
  const isCalibrated = testRows[0]?.risk !== null;
  const testScores: RunScores = {
    probabilities: Float64Array.from(testRows, ({ probability }) => probability!),
    risks: isCalibrated ? Float64Array.from(testRows, ({ risk }) => risk!) : undefined,
  };
  return {
    testNotes: testRows.map(({ note_id }) => getNote(note_id)),
    testScores,
    heldOut: getHeldOutScores(predictions, (noteId) => getNote(noteId).label),
  };
}

/** `seedRuns` are the runs of one model and input. */
function loadCandidate(db: Database, seedRuns: ModelRun[], getNote: NoteGetter) {
  const predictions = seedRuns.map((run) => loadRunPredictions(db, run, getNote));
  const { model, input, spec, truncatedCount } = seedRuns[0]!;
  const { heldOut, testNotes } = predictions[0]!;
  const { version, priority = 0 } = getFamily(spec);
  const candidate: SiteCandidate = {
    model,
    input,
    seedRuns,
    runs: predictions.map((seed) => seed.testScores),
    device: [...new Set(seedRuns.map((run) => run.device))].join(", "),
    selectionScore: computeSelectionScore(predictions.map((seed) => seed.heldOut)),
    readsOnlyStart: truncatedCount > 0 && spec.options.truncation !== "middle",
    priority: spec.version === version ? priority : 0,
    heldOut,
  };
  return { candidate, testNotes };
}

function loadSite(db: Database, site: string, runs: ModelRun[], getNote: NoteGetter): SiteModels {
  const runsByModel = Map.groupBy(runs.toSorted(compareModelOrder), ({ model, input }) =>
    JSON.stringify([model, input]),
  );
  const loaded = Array.from(runsByModel.values(), (seedRuns) => loadCandidate(db, seedRuns, getNote));
  const candidates = loaded.map(({ candidate }) => candidate);
  // The selected model must be able to score new notes. A zero-shot run has no stored state, so it cannot.
  const deployable = candidates.filter(({ seedRuns }) => seedRuns.some(({ stateFile }) => stateFile));
  const selected = selectModel(deployable.length > 0 ? deployable : candidates);
  // All of a site's reportable runs have the same test notes.
  return { site, notes: loaded[0]?.testNotes ?? [], candidates, selected };
}

/** Returns each site's models, without failed runs. Model selection does not use the test split. */
export function loadSiteModels(db: Database, runs: ModelRun[], notes = listIncludedNotes(db)): SiteModels[] {
  const notesById = new Map(notes.map((note) => [note.note_id, note]));
  const getNote = (noteId: string) => notesById.get(noteId)!;
  const successfulRuns = runs.filter(({ failure }) => !failure);
  const runsBySite = Map.groupBy(successfulRuns, ({ site }) => site);
  return Array.from(runsBySite, ([site, siteRuns]) => loadSite(db, site, siteRuns, getNote));
}

export function evaluateRuns(db: Database, runs: ModelRun[]): (SiteModels & SiteEvaluation)[] {
  return loadSiteModels(db, runs).map(evaluateSite);
}

/** Concatenates the sites' results under their documented JSON keys. */
export function collectMetrics(sites: Pick<SiteEvaluation, "results" | "informationDifferences" | "comparisons">[]) {
  return {
    results: sites.flatMap(({ results }) => results),
    information_difference: sites.flatMap(({ informationDifferences }) => informationDifferences),
    comparisons: sites.flatMap(({ comparisons }) => comparisons),
  };
}
