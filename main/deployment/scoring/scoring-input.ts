// Imports the files of a batch into a staging database, and joins them to the known records of the same patients.
import type { InpatientStay, CohortNote } from "../../cohort/assemble.ts";
import { listInpatientStays, listNoteMetadata } from "../../cohort/source-record-repository.ts";
import { runImport } from "../../ingest/import-files.ts";
import { formatSourceLocation } from "../../ingest/import-issue.ts";
import type { TableMapping } from "../../ingest/import-options.ts";
import { AmbiguousImportError, pendingQuestionSetting } from "../../ingest/import-question.ts";
import type { ImportNotice, ImportResult } from "../../ingest/import-result.ts";
import { normalizeColumnName } from "../../ingest/mapping/columns.ts";
import { inheritValueMeanings, savedMappingsSetting } from "../../ingest/mapping/saved-mappings.ts";
import { formatSubject, parseSubject } from "../../ingest/records/record-fields.ts";
import { listAllIssues } from "../../ingest/repositories/issue-repository.ts";
import { resolveIdPrefix } from "../../ingest/staging/study-prefixes.ts";
import { UserError } from "../../lib/errors.ts";
import { formatList } from "../../lib/format.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import type { Database } from "../../storage/study.ts";
import type { Coverage } from "../drops/coverage.ts";
import { inferCoveredRanges } from "../drops/covered-ranges.ts";
import { isInpatientStay, type NewDrop } from "../drops/drop-record.ts";
import { listHeldNotes } from "../drops/drop-repository.ts";
import { stageHeldNotes } from "../drops/held-notes.ts";
import { PassThroughCollector, passThroughColumnsSetting, type PassThroughLookup } from "../drops/pass-through.ts";
import { HistoryReader } from "../drops/patient-history.ts";
import { listNamedPatients, mapPatientIds, readStagedRecords } from "../drops/read-drop.ts";
import { createTableObserver } from "../drops/row-observer.ts";
import { computeStudyCoverage, getStayDays } from "../drops/study-coverage.ts";
import type { ValueReview } from "../drops/value-review.ts";
import type { EncounterHistory } from "../inference.ts";
import type { UnrankedRow } from "./batch-row.ts";
import { createEarlierScoreFinder, type EarlierScoreFinder } from "./earlier-scores.ts";
import type { ScoreOptions } from "./options.ts";
import {
  createPatientIdResolver,
  createRemovedPatientPredicate,
  matchLeadingZeros,
  type RecordIds,
} from "./patient-matching.ts";
import { hasEncounterTable } from "./staging-repository.ts";

/** All patient ids are canonical. The history combines the batch's files with the study's imports and earlier drops. */
export interface ScoringInput extends EncounterHistory {
  notes: CohortNote[];
  /** The elements of `stays` that are in the batch's files. */
  batchStays: Set<InpatientStay>;
  /** The elements of `batchStays` whose discharge was not known before, or null in the study's first drop. */
  newStays: Set<InpatientStay> | null;
  /** Whether the files have a table of encounters, even if none of those is an inpatient stay. */
  hasEncounterTable: boolean;
  /** The notes, stays and files that could not be parsed. */
  rejectedRows: UnrankedRow[];
  importResult: ImportResult;
  /** The mappings that the user gave or amended, which later drops use too. */
  userMappings: TableMapping[];
  /** The number of notes that were skipped because their patients have been removed from the study. */
  removedNoteCount: number;
  /** What the files add to the history. */
  drop: NewDrop;
  /** The study's coverage with this drop. */
  coverage: Coverage | null;
  findEarlierScores: EarlierScoreFinder;
  passThroughColumns: string[];
  /** The remembered pass-through columns that these files lack. */
  missingPassThroughColumns: string[];
  findPassThrough: PassThroughLookup;
}

/** Copies the patient's dates of birth and death to `stay`, in place, from any of `patientStays` that has them. */
function fillPatientDates(stay: InpatientStay, patientStays: InpatientStay[]): void {
  for (const otherStay of patientStays) {
    stay.born ??= otherStay.born;
    stay.birth_year ??= otherStay.birth_year;
    stay.death_date ??= otherStay.death_date;
  }
}

function getSubjectNoteId(subject: string | null): string | null {
  if (subject === null) return null;
  const { recordType, key } = parseSubject(subject);
  return recordType === "note" ? key : null;
}

/**
 * Returns a row for each import issue, except duplicates, the bad cells of notes and stays that were imported anyway,
 * and unused tables among `passThroughFiles`.
 */
function listRejectedRows(stagingDb: Database, passThroughFiles: Set<string>): UnrankedRow[] {
  const issues = listAllIssues(stagingDb).filter(
    ({ kind, file }) => kind !== "duplicate" && !(kind === "unused table" && passThroughFiles.has(file)),
  );
  if (issues.length === 0) return [];
  const importedSubjects = new Set<string | null>([
    ...listNoteMetadata(stagingDb).map(({ note_id }) => formatSubject("note", note_id)),
    ...listInpatientStays(stagingDb).map(({ encounter_id }) => formatSubject("stay", encounter_id)),
  ]);
  return issues
    .filter(({ subject }) => !importedSubjects.has(subject))
    .map((issue) => ({
      note_id: getSubjectNoteId(issue.subject),
      patient_id: issue.patientId,
      encounter_id: issue.encounterId,
      site: null,
      discharged: null,
      referenceDate: null,
      excluded: "set_aside",
      detail: `${formatSourceLocation(issue)}: ${issue.reason}`,
    }));
}

/** The import does not read the pass-through columns, and would report them as unused. */
function omitUsedColumns(notices: ImportNotice[], usedColumns: string[]): ImportNotice[] {
  const usedNames = new Set(usedColumns.map(normalizeColumnName));
  return notices.flatMap((notice): ImportNotice[] => {
    if (notice.kind !== "unusedColumns") return [notice];
    const columns = notice.columns.filter((column) => !usedNames.has(normalizeColumnName(column)));
    return columns.length > 0 ? [{ ...notice, columns }] : [];
  });
}

/** Imports the files into `stagingDb`. A question that stops the import is stored in `studyDb`, for the window. */
async function stageFiles(
  studyDb: Database,
  stagingDb: Database,
  options: ScoreOptions,
  valueReview: ValueReview,
  progress: ProgressReporter,
) {
  // The study's saved column mappings apply by default, including its custom columns.
  const mappings = inheritValueMeanings(studyDb, options.mappings) ?? savedMappingsSetting.read(studyDb);
  const passThrough = new PassThroughCollector(
    options.passThrough ?? passThroughColumnsSetting.read(studyDb) ?? [],
    resolveIdPrefix(studyDb, options),
  );
  // A pass-through cell is copied before it is recoded.
  const observer = createTableObserver(mappings, [passThrough, valueReview], options);
  pendingQuestionSetting.write(studyDb, null);
  const { result: importResult, userMappings } = await runImport(stagingDb, { ...options, mappings }, progress, {
    onTable: observer,
    studyDb,
  }).catch((error: unknown) => {
    if (error instanceof AmbiguousImportError) pendingQuestionSetting.write(studyDb, error.question);
    throw error;
  });
  const missingColumns = passThrough.listMissingColumns();
  if (options.passThrough && missingColumns.length > 0) {
    throw new UserError(
      "invalid_argument",
      `No table with a patient, encounter or note id has the column ${formatList(
        missingColumns.map((name) => `\`${name}\``),
        "disjunction",
      )} (--pass-through). Nothing was scored.`,
    );
  }
  valueReview.requireAnswers();
  importResult.notices = omitUsedColumns(importResult.notices, passThrough.columns);
  return { importResult, userMappings, passThrough };
}

/** Imports the files into the empty `stagingDb`. The study's records do not change, so its cohort and results stay current. */
export async function readScoringInput(
  studyDb: Database,
  stagingDb: Database,
  options: ScoreOptions,
  valueReview: ValueReview,
  progress: ProgressReporter,
): Promise<ScoringInput> {
  const { importResult, userMappings, passThrough } = await stageFiles(
    studyDb,
    stagingDb,
    options,
    valueReview,
    progress,
  );
  const resolvePatientId = createPatientIdResolver(studyDb, stagingDb);
  const isRemoved = createRemovedPatientPredicate(studyDb);
  const isRetained = (record: RecordIds) => !isRemoved({ ...record, patient_id: resolvePatientId(record) });
  const fileNotes = listNoteMetadata(stagingDb);
  const rejectedRows = listRejectedRows(stagingDb, passThrough.files)
    .filter(isRetained)
    .map((row) => ({ ...row, patient_id: resolvePatientId(row) }));
  const records = readStagedRecords(stagingDb, (encounter_id) =>
    resolvePatientId({ patient_id: null, encounter_id }),
  ).filter((record) => listNamedPatients(record).every((patient_id) => isRetained({ patient_id })));
  if (fileNotes.length === 0 && importResult.readCounts.stay.added + records.length === 0)
    throw new UserError("invalid_input", "These files contain no notes to score, and no admissions.");

  const notePatientIds = fileNotes.filter(isRetained).flatMap((note) => resolvePatientId(note) ?? []);
  const filePatientIds = [...new Set([...notePatientIds, ...records.flatMap(listNamedPatients)])];
  const studyIdByFileId = matchLeadingZeros(studyDb, filePatientIds, options.leadingZeros);
  const toStudyId = (id: string) => studyIdByFileId.get(id) ?? id;
  const drop: NewDrop = {
    records: records.map((record) => mapPatientIds(record, toStudyId)),
    ranges: inferCoveredRanges([...getStayDays(records).values()]),
    correctedNumber: options.corrects,
  };
  const historyReader = new HistoryReader(studyDb, drop);
  const toPatientId = (id: string) => historyReader.mergers.getSurvivingId(toStudyId(id));
  function canonicalizePatientId<Row extends RecordIds>(record: Row): Row {
    return record.patient_id === null ? record : { ...record, patient_id: toPatientId(record.patient_id) };
  }

  const { stays, emergencyVisits } = historyReader.readHistories(filePatientIds.map(toStudyId));
  const fileEncounterIds = new Set(records.filter(isInpatientStay).map(({ key }) => key));
  const batchStays = stays.filter(({ encounter_id }) => fileEncounterIds.has(encounter_id));
  const staysByPatient = Map.groupBy(stays, ({ patient_id }) => patient_id);
  for (const stay of batchStays) fillPatientDates(stay, staysByPatient.get(stay.patient_id)!);
  const newStays = batchStays.filter(({ encounter_id }) => !historyReader.hasStoredDischarge(encounter_id));
  const endedEncounterIds = newStays.filter(({ discharged }) => discharged).map(({ encounter_id }) => encounter_id);
  const heldNotes = listHeldNotes(studyDb, endedEncounterIds, options.corrects);
  stageHeldNotes(stagingDb, heldNotes);
  const notes = heldNotes.length > 0 ? listNoteMetadata(stagingDb) : fileNotes;

  return {
    notes: notes.filter(isRetained).map(canonicalizePatientId),
    stays,
    emergencyVisits,
    batchStays: new Set(batchStays),
    newStays: historyReader.hasStoredDrops ? new Set(newStays) : null,
    hasEncounterTable: hasEncounterTable(stagingDb),
    rejectedRows: rejectedRows.map(canonicalizePatientId),
    importResult,
    userMappings,
    removedNoteCount: fileNotes.filter((note) => !isRetained(note)).length,
    drop,
    coverage: computeStudyCoverage(studyDb, drop),
    findEarlierScores: createEarlierScoreFinder(studyDb, historyReader.mergers, options.corrects),
    passThroughColumns: passThrough.columns,
    missingPassThroughColumns: passThrough.listMissingColumns(),
    findPassThrough: passThrough.createLookup(toPatientId),
  };
}
