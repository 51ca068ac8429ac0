// Generates small random studies, with scores but no text, for the disclosure control tests.
import type { OutcomeRules, Split } from "../../main/cohort/rules.ts";
import { countOutcomeCells } from "../../main/evaluate/disclosure.ts";
import type { ExcludedRow, IncludedNote } from "../../main/evaluate/evaluation-repository.ts";
import type { ModelScores, PatientOutcome } from "../../main/evaluate/evaluation-sample.ts";
import { evaluateSite } from "../../main/evaluate/evaluation.ts";
import type { RefitDesign, RefitResult } from "../../main/evaluate/refit.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import type { StudyData } from "../../main/report/study-data.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";

const SITE_NAMES = ["Alder", "Birch", "Cedar", "Dogwood"];
const PATIENT_COUNTS = [4, 9, 25, 60, 120, 200, 300, 420];
const RACES = ["White", "White", "White", "White", "Black", "Black", "Asian", "Asian", "Native", null];
/** 2019-01-01, as an epoch day. */
const FIRST_DAY = 17_897;
const STUDY_DAY_COUNT = 1200;
/** 2021-07-01. */
export const TEMPORAL_START_DAY = 18_809;
const STUDY_OUTCOME: OutcomeRules = { rule: "standard", outcome: "any", window: 30, countDeaths: false };
const OUTCOMES: OutcomeRules[] = [
  STUDY_OUTCOME,
  { ...STUDY_OUTCOME, window: 7 },
  { ...STUDY_OUTCOME, window: 90 },
  { ...STUDY_OUTCOME, outcome: "unplanned" },
];

function sampleSplit(testFraction: number, random: SeededRandom): Split {
  if (random.nextBoolean(testFraction)) return "test";
  return random.nextBoolean(0.125) ? "dev" : "train";
}

function generateSiteNotes(site: string, random: SeededRandom): IncludedNote[] {
  const readmissionRate = random.pick([0.08, 0.25, 0.45]);
  const repeatPatientFraction = random.pick([0, 0.02, 0.3]);
  const testFraction = random.pick([0.2, 0.5]);
  const femaleFraction = random.pick([0.1, 0.5]);
  const patientCount = random.pick(PATIENT_COUNTS);
  const notes: IncludedNote[] = [];
  for (let patientIndex = 0; patientIndex < patientCount; patientIndex++) {
    const patient = {
      patient_id: `${site}${patientIndex}`,
      site,
      split: sampleSplit(testFraction, random),
      sex: random.nextBoolean(femaleFraction) ? "F" : "M",
      race: random.pick(RACES),
    };
    // Patients with many stays produce cells that have many notes but few patients.
    const stayCount = random.nextBoolean(repeatPatientFraction) ? random.pick([2, 2, 3, 9]) : 1;
    for (let stayIndex = 0; stayIndex < stayCount; stayIndex++) {
      const isLastStay = stayIndex === stayCount - 1;
      notes.push({
        ...patient,
        note_id: `${patient.patient_id}-${stayIndex}`,
        label: Number(random.nextBoolean(isLastStay ? readmissionRate : 0.8)),
        length: random.nextInteger(500, 9000),
      });
    }
  }
  return notes;
}

/** Returns three aspects, two nested votes, and two models with the same ranking. Each flags from none to most of the notes. */
function generateModelScores(notes: IncludedNote[], random: SeededRandom): ModelScores[] {
  const hasTies = random.nextBoolean(0.2);
  const generateMargins = () => {
    const signal = random.pick([0.3, 1, 2.5]);
    const intercept = random.pick([-2.5, -1, 0]);
    const margins = Float64Array.from(notes, ({ label }) => signal * label + intercept + random.nextGaussian());
    return hasTies ? margins.map(Math.round) : margins;
  };
  const ensembleMargins = generateMargins();
  const softVoteMargins = generateMargins();
  const offset = random.pick([0.05, 0.6]);
  const models: [model: string, input: string, margins: Float64Array][] = [
    ["svm", "plain", generateMargins()],
    ["svm", "riskfactor", generateMargins()],
    ["svm", "timeline", generateMargins()],
    ["joint", "all", ensembleMargins.map((margin) => margin + offset)],
    ["combined", "all", ensembleMargins],
    ["bert", "soft_vote", softVoteMargins],
    ["bert", "any_vote", softVoteMargins.map((margin) => margin + offset * random.nextFloat())],
  ];
  return models.map(([model, input, margins]) => ({
    model,
    input,
    runs: [{ probabilities: margins.map(sigmoid), risks: margins.map(sigmoid) }],
  }));
}

/** Adds discharge dates, stay details and the labels of `OUTCOMES`. With `splitFollowsTime`, the test notes are the latest. */
function addRandomDetails(notes: IncludedNote[], splitFollowsTime: boolean, random: SeededRandom): void {
  const plannedFraction = random.pick([0, 0.03, 0.4]);
  const laterReturnFraction = random.pick([0.02, 0.3]);
  const againstAdviceFraction = random.pick([0.02, 0.2]);
  for (const note of notes) {
    const { label, split } = note;
    const position = random.nextFloat();
    const [start, end] = splitFollowsTime ? { train: [0, 0.59], dev: [0.59, 0.62], test: [0.62, 1] }[split] : [0, 1];
    note.dischargeDay = FIRST_DAY + Math.floor(STUDY_DAY_COUNT * (start! + position * (end! - start!)));
    note.againstAdvice = Number(random.nextBoolean(againstAdviceFraction));
    note.outcomeLabels = [
      label,
      label * Number(random.nextBoolean(0.6)),
      position > 0.97 ? null : Math.max(label, Number(random.nextBoolean(laterReturnFraction))),
      label * Number(!random.nextBoolean(plannedFraction)),
    ];
  }
}

/** Stays whose notes are late. Most are readmitted, so that a large group of them raises a warning. */
function generateLateRows(site: string, random: SeededRandom): ExcludedRow[] {
  return Array.from({ length: random.pick([0, 6, 40, 150]) }, (_, index) => ({
    patient_id: `late${index}`,
    site,
    label: Number(random.nextBoolean(0.75)),
    reason: "late_note",
  }));
}

/** Every fifth late stay is a test note. */
export function listLateTestRows(excludedRows: ExcludedRow[]): ExcludedRow[] {
  return excludedRows.filter(({ reason }) => reason === "late_note").filter((_, index) => index % 5 === 0);
}

/** Returns refits with the counts of real ones. Their AUROCs, which reveal no count, are constant. */
function createRefits(notes: IncludedNote[], excludedRows: ExcludedRow[]): RefitResult[] {
  const auroc = { mean: 0.6, interval: null };
  const createRefit = (design: RefitDesign, site: string | null, rows: PatientOutcome[]): RefitResult => ({
    design,
    site,
    cells: countOutcomeCells(rows),
    history: auroc,
    joint: auroc,
  });
  const testNotes = notes.filter(({ split }) => split === "test");
  const laterNotes = notes.filter(({ dischargeDay }) => dischargeDay! >= TEMPORAL_START_DAY);
  return [
    ...[...new Set(notes.map(({ site }) => site)), null].flatMap((site) => {
      const isAtSite = (note: IncludedNote) => site === null || note.site === site;
      return [
        createRefit("study_split", site, testNotes.filter(isAtSite)),
        createRefit("temporal", site, laterNotes.filter(isAtSite)),
      ];
    }),
    createRefit("late_notes", null, [...testNotes, ...listLateTestRows(excludedRows)]),
  ];
}

/** Generates a study of one to four sites. The fields that affect no count are copied from `template`. */
export function generateRandomStudy(seed: number, template: StudyData): StudyData {
  const random = new SeededRandom("study", seed);
  const sites = SITE_NAMES.slice(0, random.nextInteger(1, SITE_NAMES.length)).map((site) => ({
    site,
    notes: generateSiteNotes(site, random),
  }));
  const excludedRows = (["age", "died_in_hospital"] as const).flatMap((reason) =>
    Array.from({ length: random.pick([0, 0, 3, 8, 30]) }, (_, index): ExcludedRow => ({
      patient_id: `${reason}${index}`,
      label: 0,
      reason,
    })),
  );
  const detailRandom = new SeededRandom("details", seed);
  const splitMethod = detailRandom.pick(["patient", "given"] as const);
  for (const { notes } of sites) addRandomDetails(notes, splitMethod === "given", detailRandom);
  excludedRows.push(...generateLateRows(sites[0]!.site, detailRandom));
  const templateModel = template.evaluations[0]!.selected;
  const evaluations = sites.flatMap(({ site, notes }) => {
    const testNotes = notes.filter(({ split }) => split === "test");
    const trainLabels = new Set(notes.filter(({ split }) => split === "train").map(({ label }) => label));
    if (testNotes.length === 0 || trainLabels.size < 2) return [];
    const candidates = generateModelScores(testNotes, random).map((scores) => ({ ...templateModel, ...scores }));
    const selected = candidates.find(({ model }) => model === "combined")!;
    return [evaluateSite({ site, notes: testNotes, candidates, selected })];
  });
  const allNotes = sites.flatMap(({ notes }) => notes);
  const positiveCount = allNotes.filter(({ label }) => label === 1).length;
  return {
    ...template,
    cohort: {
      ...template.cohort,
      splitMethod,
      countsByRule: [{ rule: "standard", noteCount: allNotes.length, positiveCount }],
    },
    notes: allNotes,
    excludedRows,
    evaluations,
    outcomes: OUTCOMES,
    supplementaryAnalyses: {
      temporalStartQuarter: "2021-Q3",
      refits: createRefits(allNotes, excludedRows),
      learningCurves: [],
    },
    capacityFraction: random.pick([0.1, 0.2, 0.4]),
  };
}
