// Batch scoring: imports a drop of new discharges, screens and ranks them, and stores the list and the drop's admissions.
// The notes do not join the cohort.
import { MIN_CALIBRATION_EVENTS } from "../../classify/calibration.ts";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import type { CohortNote } from "../../cohort/assemble.ts";
import type { ImportResult } from "../../ingest/import-result.ts";
import { saveMappings } from "../../ingest/mapping/saved-mappings.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { createMemoryDatabase } from "../../storage/database.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database, Study } from "../../storage/study.ts";
import { isSyntheticStudy, sampleStudySetting, SYNTHETIC_PREFIX } from "../../storage/synthetic-data-repository.ts";
import { formatDayRange, formatRecentGaps } from "../drops/coverage.ts";
import { isInpatientStay } from "../drops/drop-record.ts";
import { insertDrop } from "../drops/drop-repository.ts";
import { toHeldNotes } from "../drops/held-notes.ts";
import { passThroughColumnsSetting } from "../drops/pass-through.ts";
import { admissionCoverageCache } from "../drops/study-coverage.ts";
import { listLaterListNumbers, type UndoDropResult } from "../drops/undo-drop.ts";
import { type AppliedRecoding, ValueReview } from "../drops/value-review.ts";
import { valueQuestionsSetting } from "../drops/value-vocabulary.ts";
import { hasNote, type InferenceFailure, preprocessNotes } from "../inference.ts";
import { createStayFieldReader } from "../registry/fallback-model.ts";
import type { Predictor } from "../registry/frozen-model.ts";
import { type BatchNotice, formatBatchNotice } from "./batch-notices.ts";
import { deleteBatch, insertBatch, listRankedRows, markRowsListed, unfrozenBatchInputs } from "./batch-repository.ts";
import type { ReliabilityFlag, UnrankedReason, UnrankedRow } from "./batch-row.ts";
import { scoringCrashStateSetting } from "./checkpoint-repository.ts";
import { sampleCohortNotes } from "./cohort-sample-repository.ts";
import { listDropNotices, listImputationNotices } from "./data-notices.ts";
import { createSummaryPredicate, type SummaryPredicate } from "./discharge-summaries.ts";
import { selectPatientRows } from "./list-selection.ts";
import type { ScoreOptions } from "./options.ts";
import { rankNotes, rankStaysWithoutSummaries, type StayWithoutSummary } from "./ranking.ts";
import { RowAnnotator } from "./row-annotator.ts";
import { readScoringInput, type ScoringInput } from "./scoring-input.ts";
import { assignUnknownSites, loadScoringModel, requireSiteModel } from "./scoring-model.ts";
import { getRowIdentity, screenDischarges, type ScreenedDischarge } from "./screening.ts";
import { BatchSummaryCheckpoint } from "./summary-checkpoint.ts";

/** Each distinct value with its count, in order of first occurrence. */
export type ValueCounts<Value> = { value: Value; count: number }[];

export interface ScoreResult {
  batchNumber: number;
  /** Null if the model is not frozen. */
  modelName: string | null;
  importResult: ImportResult;
  /** The number of notes that were skipped because their patients have been removed from the study. */
  removedNoteCount: number;
  /** The number of inpatient stays that the drop adds to the history. */
  stayCount: number;
  /** The dates that those stays cover, as phrases such as "from 2026-03-02 to 2026-03-08". */
  coveredPeriods: string[];
  /** The dates of the last year for which the study lacks admissions, as such phrases. */
  recentGaps: string[];
  /** The drop that this one replaced. */
  correction: UndoDropResult | null;
  recodings: AppliedRecoding[];
  scoredNoteCount: number;
  /** The number of stays that the fallback model scored. */
  fallbackCount: number;
  /** The number of earlier fallback scores that a summary has now replaced. */
  replacedCount: number;
  /** The number of notes from which label leakage was redacted. */
  redactedNoteCount: number;
  unrankedCounts: ValueCounts<UnrankedReason>;
  /** The notes that could not be summarized or scored, by the `detail` of their rows. */
  failureCounts: ValueCounts<string>;
  flagCounts: ValueCounts<ReliabilityFlag>;
  notices: BatchNotice[];
}

function requireSyntheticInSampleStudy(db: Database, { drop }: ScoringInput, discharges: ScreenedDischarge[]): void {
  const patientIds = [
    ...discharges.map(({ patient_id }) => patient_id),
    ...drop.records.map(({ patientId }) => patientId),
  ];
  if (!sampleStudySetting.read(db) || patientIds.every((id) => id?.startsWith(SYNTHETIC_PREFIX))) return;
  throw new UserError(
    "permission_denied",
    "The sample study scores only synthetic notes, because its passphrase is public and its models are synthetic.",
  );
}

function buildUnrankedRows(
  discharges: ScreenedDischarge[],
  failures: InferenceFailure<ScreenedDischarge>[],
): UnrankedRow[] {
  const ineligibleRows = discharges.flatMap((discharge) =>
    discharge.unrankedReason
      ? [{ ...getRowIdentity(discharge), excluded: discharge.unrankedReason, detail: null }]
      : [],
  );
  const failedRows = failures.map(({ row, detail }): UnrankedRow => ({
    ...getRowIdentity(row),
    excluded: "set_aside",
    detail,
  }));
  return [...ineligibleRows, ...failedRows];
}

function countValues<Value>(values: Value[]): ValueCounts<Value> {
  const groups = Map.groupBy(values, (value) => value);
  return Array.from(groups, ([value, group]) => ({ value, count: group.length }));
}

/** Returns the fallback model's input for each of `discharges` that has a stay, as if that had no note. */
function buildFallbackInputs(
  discharges: ScreenedDischarge[],
  input: ScoringInput,
  { cohortRules }: Predictor,
): StayWithoutSummary[] {
  const readFields = createStayFieldReader(input, cohortRules);
  return discharges.flatMap((row) =>
    row.stay ? [{ row: { ...row, note: undefined }, site: row.site, fields: readFields(row.stay) }] : [],
  );
}

/** Returns the summaries whose stays have not ended, or are not known yet. */
function listEarlySummaries(discharges: ScreenedDischarge[], isSummary: SummaryPredicate): CohortNote[] {
  return discharges.flatMap(({ stay, note }) => (note && !stay?.discharged && isSummary(note, stay) ? note : []));
}

/** The batch and its drop are stored in one transaction at the end. `crashCount` is above 0 in a restarted worker. */
export async function scoreBatch(
  study: Study,
  options: ScoreOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<ScoreResult> {
  const { db } = study;
  const { from, to, site, top, corrects } = options;
  valueQuestionsSetting.remove(db);
  if (crashCount === 0) scoringCrashStateSetting.remove(db);
  if (from && to && from > to)
    throw new UserError("invalid_argument", `The start date ${from} (--from) is after the end date ${to} (--to).`);
  const correction =
    corrects === undefined ? null : { listNumber: corrects, laterListNumbers: listLaterListNumbers(db, corrects) };
  progress.startPhase("Loading the models", 0);
  const model = loadScoringModel(study, options.frozen);
  const { predictor, frozenModel, inputHashes } = model;
  requireSiteModel(predictor, site);

  using resources = new DisposableStack();
  const stagingDb = resources.adopt(createMemoryDatabase(), (database) => void database.close());
  const valueReview = new ValueReview(db, model.levelsByField, options);
  const input = await readScoringInput(db, stagingDb, options, valueReview, progress);
  const isSummary = createSummaryPredicate(input.notes, () => sampleCohortNotes(db));
  const policy = {
    rules: predictor.cohortRules,
    isSummary,
    hasFallbackModel: predictor.fallbackModel !== null,
    from,
    to,
  };
  const { discharges, skippedFilters } = screenDischarges(input, policy);
  requireSyntheticInSampleStudy(db, input, discharges);

  const eligibleDischarges = discharges.filter(({ unrankedReason }) => unrankedReason === null);
  const checkpoint = new BatchSummaryCheckpoint(db, stagingDb);
  const inferenceContext = { study, summarizerSource: options, progress, crashCount, checkpoint };
  const preprocessing = await preprocessNotes(
    stagingDb,
    eligibleDischarges.filter(hasNote),
    input,
    predictor,
    inferenceContext,
  );
  const { notes } = preprocessing;
  const staysWithoutSummaries = buildFallbackInputs(
    eligibleDischarges.filter((row) => !hasNote(row)),
    input,
    predictor,
  );
  const siteNotices = assignUnknownSites([...notes, ...staysWithoutSummaries], model, site);

  await using scorers = new ScorerCache(new EncryptedFileStore(study));
  const annotator = new RowAnnotator({ studyDb: db, stagingDb, model, input, discharges });
  const rankingContext = { studyDb: db, predictor, annotator, scorers, progress, crashCount };
  const ranking = await rankNotes(notes, rankingContext);
  const failures = [...preprocessing.failures, ...ranking.failures];
  // A note that cannot be summarized or scored must not leave its patient off the list.
  const failedStays = buildFallbackInputs(
    failures.map(({ row }) => row),
    input,
    predictor,
  );
  const fallbackRows = await rankStaysWithoutSummaries([...staysWithoutSummaries, ...failedStays], rankingContext);
  const explainedRows = [...ranking.rankedRows, ...fallbackRows];
  const rankedRows = explainedRows.map(({ row }) => row);
  const unrankedRows = [...buildUnrankedRows(discharges, failures), ...input.rejectedRows];

  const notices: BatchNotice[] = [];
  if (frozenModel?.isSynthetic ?? isSyntheticStudy(db)) notices.push({ kind: "syntheticModel" });
  if (rankedRows.some(({ provisional }) => provisional))
    notices.push({ kind: "provisionalRisks", minEventCount: MIN_CALIBRATION_EVENTS });
  notices.push(...siteNotices, ...listImputationNotices(notes, ranking.modelFields));
  for (const filter of skippedFilters) notices.push({ kind: "skippedFilter", filter });
  notices.push(...listDropNotices(input, discharges, rankedRows, annotator));

  const batch = {
    modelName: frozenModel?.name ?? null,
    modelUuid: frozenModel?.uuid ?? null,
    windowDays: predictor.cohortRules.window,
    aspects: predictor.summaryConfig?.aspects.map(({ name }) => name) ?? [],
    notices: notices.map(formatBatchNotice),
    passThroughColumns: input.passThroughColumns,
  };
  const heldNotes = toHeldNotes(stagingDb, listEarlySummaries(discharges, isSummary));
  const batchNumber = db.transaction(() => {
    if (correction) deleteBatch(db, correction.listNumber);
    const newBatchNumber = insertBatch(db, batch, explainedRows, unrankedRows);
    insertDrop(db, newBatchNumber, input.drop, heldNotes);
    admissionCoverageCache.persist(db, { coverage: input.coverage });
    valueReview.saveAnswers();
    saveMappings(db, input.userMappings);
    passThroughColumnsSetting.write(db, input.passThroughColumns);
    if (inputHashes) unfrozenBatchInputs.write(db, null, inputHashes);
    // With --top, the command prints that list.
    if (top)
      markRowsListed(db, newBatchNumber, selectPatientRows(listRankedRows(db, newBatchNumber), {}).slice(0, top));
    checkpoint.clear();
    scoringCrashStateSetting.remove(db);
    return newBatchNumber;
  })();

  return {
    batchNumber,
    modelName: batch.modelName,
    importResult: input.importResult,
    removedNoteCount: input.removedNoteCount,
    stayCount: input.drop.records.filter(isInpatientStay).length,
    coveredPeriods: input.drop.ranges.map(formatDayRange),
    recentGaps: input.coverage ? formatRecentGaps(input.coverage) : [],
    correction,
    recodings: valueReview.listRecodings(),
    scoredNoteCount: ranking.rankedRows.length,
    fallbackCount: fallbackRows.length,
    replacedCount: rankedRows.filter(({ replacesListNumber }) => replacesListNumber !== null).length,
    redactedNoteCount: notes.filter(({ isRedacted }) => isRedacted).length,
    unrankedCounts: countValues(unrankedRows.map(({ excluded }) => excluded)),
    failureCounts: countValues(failures.map(({ detail }) => detail)),
    flagCounts: countValues(rankedRows.flatMap(({ flags }) => flags)),
    notices,
  };
}
