// Computes the fields of a ranked row that do not depend on its risk: its flags, its earlier lists and its pass-through cells.
import type { Scorer } from "../../classify/scorer.ts";
import type { CodedFields } from "../../cohort/coded-fields.ts";
import type { EligibilityCriterion } from "../../cohort/eligibility.ts";
import { createSameTextFinder } from "../../ingest/repositories/record-repository.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import type { Database } from "../../storage/study.ts";
import { formatDayRange, listHistoryGaps, selectSiteCoverage } from "../drops/coverage.ts";
import type { DayRange } from "../drops/covered-ranges.ts";
import type { PreprocessedNote } from "../inference.ts";
import { createTextMeasurer, detectOutliers } from "../registry/reference-distribution.ts";
import type { RankedRow, ReliabilityFlag } from "./batch-row.ts";
import { hasCohortValues } from "./cohort-sample-repository.ts";
import type { ScoringInput } from "./scoring-input.ts";
import type { ScoringModel } from "./scoring-model.ts";
import { getRowIdentity, listUnknownCriteria, type ScreenedDischarge } from "./screening.ts";

type DischargeAnnotations = Omit<
  RankedRow,
  "model" | "input" | "probability" | "risk" | "provisional" | "reasons" | "site"
>;

const UNKNOWN_CRITERIA = {
  age: { flag: "unknown_age", rule: "ages", modelField: "age" },
  diagnosis: { flag: "pending_diagnosis", rule: "diagnoses", modelField: "diagnosis_groups" },
} as const satisfies Record<EligibilityCriterion, { flag: ReliabilityFlag; rule: string; modelField: string }>;
/** Coded fields that a hospital can fill in after the discharge. Each is also a column of a stay. */
const LATE_FIELDS = ["against_advice", "payer", "admission_type"] as const;
const HISTORY_FIELDS = ["past_year", "days_since_last", "emergency_visits"];

export interface AnnotationContext {
  studyDb: Database;
  stagingDb: Database;
  model: ScoringModel;
  input: ScoringInput;
  /** Every discharge of the batch, whether ranked or not. */
  discharges: ScreenedDischarge[];
}

export class RowAnnotator {
  /** The gaps in the histories of the rows so far, by the phrase that names each. */
  readonly historyGaps = new Map<string, DayRange>();
  readonly #context: AnnotationContext;
  readonly #measureText;
  /** Those that any stay in the batch has. A field that none has gets a notice, and no flags. */
  readonly #suppliedLateFields: string[];
  readonly #findNotesWithSameText;
  readonly #isRecordedByCriterion = new Map<EligibilityCriterion, boolean>();

  constructor(context: AnnotationContext) {
    this.#context = context;
    this.#suppliedLateFields = LATE_FIELDS.filter((field) =>
      context.discharges.some(({ stay }) => (stay?.[field] ?? null) !== null),
    );
    this.#measureText = createTextMeasurer(context.model.predictor.referenceDistribution.vocabulary);
    this.#findNotesWithSameText = createSameTextFinder(context.studyDb, context.stagingDb);
  }

  /** Whether the site's files ever have `criterion`. If they never do, a blank says nothing about one stay. */
  #isRecorded(criterion: EligibilityCriterion): boolean {
    const { studyDb, discharges } = this.#context;
    return this.#isRecordedByCriterion.getOrInsertComputed(
      criterion,
      () =>
        discharges.some((row) => !listUnknownCriteria(row).includes(criterion)) || hasCohortValues(studyDb, criterion),
    );
  }

  #listHistoryGaps({ stay, dischargeDay }: ScreenedDischarge, fields: CodedFields): DayRange[] {
    const { coverage } = this.#context.input;
    if (!coverage || dischargeDay === null) return [];
    const history = { stay_days: Number(fields.stay_days ?? 0), days_since_last: Number(fields.days_since_last ?? 0) };
    return listHistoryGaps(selectSiteCoverage(coverage, stay?.site ?? null), dischargeDay, history);
  }

  /** `modelFields` are the coded fields that the row's model reads. */
  #listStayFlags(discharge: ScreenedDischarge, fields: CodedFields, modelFields: string[]): ReliabilityFlag[] {
    const { predictor, levelsByField } = this.#context.model;
    const flags: ReliabilityFlag[] = listUnknownCriteria(discharge).flatMap((criterion) => {
      const { flag, rule, modelField } = UNKNOWN_CRITERIA[criterion];
      const isUsed = predictor.cohortRules[rule] !== null || modelFields.includes(modelField);
      return isUsed && this.#isRecorded(criterion) ? [flag] : [];
    });
    if (this.#suppliedLateFields.some((field) => modelFields.includes(field) && !(field in fields)))
      flags.push("blank_field");
    const readsHistory = HISTORY_FIELDS.some((field) => modelFields.includes(field));
    const gaps = readsHistory ? this.#listHistoryGaps(discharge, fields) : [];
    for (const gap of gaps) this.historyGaps.set(formatDayRange(gap), gap);
    if (gaps.length > 0) flags.push("history_gap");
    const isUnseen = (field: string) =>
      field in fields && levelsByField.get(field)?.includes(String(fields[field])) === false;
    if (modelFields.some(isUnseen)) flags.push("unseen_value");
    return flags;
  }

  #annotate(discharge: ScreenedDischarge, fields: CodedFields, modelFields: string[]): DischargeAnnotations {
    const { input } = this.#context;
    const identity = getRowIdentity(discharge);
    const { sameDischargeRows, previousListNumber } = input.findEarlierScores(identity);
    const [latestRow] = sameDischargeRows;
    // A late note comes without the admissions table that had the patient's name.
    const earlierCells = Object.entries(latestRow?.passThrough ?? {}).filter(([column]) =>
      input.passThroughColumns.includes(column),
    );
    return {
      ...identity,
      noteStatistics: null,
      flags: discharge.stay ? this.#listStayFlags(discharge, fields, modelFields) : ["no_stay"],
      readmissionDate: discharge.nextAdmissionTime?.slice(0, 10) ?? null,
      previousListNumber,
      replacesListNumber: discharge.note && latestRow?.note_id === null ? latestRow.listNumber : null,
      replacedOnListNumber: null,
      passThrough: {
        ...Object.fromEntries(earlierCells),
        ...input.findPassThrough(identity, discharge.stay?.site ?? discharge.note?.site ?? null),
      },
    };
  }

  annotateStayWithoutSummary(
    discharge: ScreenedDischarge,
    fields: CodedFields,
    modelFields: string[],
  ): DischargeAnnotations {
    const annotations = this.#annotate(discharge, fields, modelFields);
    return { ...annotations, flags: ["no_summary", ...annotations.flags] };
  }

  annotateNote(preprocessedNote: PreprocessedNote<ScreenedDischarge>, scorer: Scorer): DischargeAnnotations {
    const { row, fields, getText, hasQualityFlag } = preprocessedNote;
    const { stay, note } = row;
    const { predictor, findTrainingPatient } = this.#context.model;
    const noteStatistics = { ...this.#measureText(getText("full")), qualityFlagRate: Number(hasQualityFlag) };
    const flags: ReliabilityFlag[] = detectOutliers(noteStatistics, predictor.referenceDistribution);
    if (scorer.isTruncated?.(preprocessedNote)) flags.push("truncated");
    // A note without a patient id is identified only by its file name, which another note can reuse.
    const isTrainedOn =
      (Boolean(stay ?? note.patient_id) && findTrainingPatient(note.note_id) === row.patient_id) ||
      this.#findNotesWithSameText(note.body_id).some(findTrainingPatient);
    if (isTrainedOn) flags.push("trained_on");
    const filingDelayDays = stay?.discharged && note.filed ? toEpochDay(note.filed) - toEpochDay(stay.discharged) : 0;
    if (filingDelayDays > predictor.cohortRules.noteCutoff) flags.push("late_summary");
    const annotations = this.#annotate(row, fields, scorer.codedFields ?? []);
    return { ...annotations, noteStatistics, flags: [...flags, ...annotations.flags] };
  }
}
