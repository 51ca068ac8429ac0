// Pairs of exports whose totals are safe. Each test derives a small cell from the published values, and expects the guard to ask.
import { expect, test } from "vitest";
import type { CountGroup } from "../../main/evaluate/differencing/count-groups.ts";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";
import type { ExcludedRow, IncludedNote } from "../../main/evaluate/evaluation-repository.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { discloseParticipantFlow } from "../../main/report/disclosure/cohort.ts";
import { discloseScores } from "../../main/report/disclosure/scores.ts";
import { listScoreCountGroups } from "../../main/report/exports/score-groups.ts";
import { guardStudyExport } from "../../main/report/exports/study-export-guard.ts";
import { createEmptyStudy } from "../support/temp-files.ts";

type ScoredNote = IncludedNote & { score: number };

/** Every second note is readmitted. */
function createNotes(idPrefix: string, noteCount: number, fields: Partial<ScoredNote> = {}): ScoredNote[] {
  const random = new SeededRandom("scores", idPrefix);
  return Array.from({ length: noteCount }, (_, index) => {
    const id = `${idPrefix}${index}`;
    const note = { note_id: id, patient_id: id, site: "East", split: "test", length: 1 } as const;
    return { ...note, label: index % 2, score: random.nextFloat(), ...fields };
  });
}

/** Returns notes in descending order of score. */
function createRankedNotes(noteCount: number): ScoredNote[] {
  return createNotes("p", noteCount).map((note, index) => ({ ...note, score: 1 - (index + 1) / 1000 }));
}

function createExcludedRows(countByReason: Partial<Record<ExcludedRow["reason"], number>>): ExcludedRow[] {
  return Object.entries(countByReason).flatMap(([reason, count]) =>
    createNotes(reason, count).map((note) => ({ ...note, reason: reason as ExcludedRow["reason"] })),
  );
}

/** Returns what a report publishes, with the input of its guard. */
function buildReport(
  notes: ScoredNote[],
  { capacity = 0.25, excludedRows = [] as ExcludedRow[], omitBreakdowns = false } = {},
) {
  const disclosure = new DisclosureControl(true, { omitBreakdowns });
  const run = { probabilities: Float64Array.from(notes, ({ score }) => score), risks: undefined };
  const scoreGroups: CountGroup[] = [];
  const { subgroups, curves } = discloseScores(notes, run, disclosure, {
    capacity,
    onPartition: (partition) => scoreGroups.push(...listScoreCountGroups("East", partition)),
  });
  const flow = discloseParticipantFlow(excludedRows, { groups: [], suppressedNotes: [] }, disclosure);
  return {
    data: { notes, excludedRows, evaluations: [], capacityFraction: capacity },
    scoreGroups,
    options: { omitBreakdowns },
    subgroups,
    flow,
    /** The number of notes above each edge of the bins. */
    edges: curves?.cumulativeGain.points.map(([fraction]) => Math.round(fraction * notes.length)) ?? [],
    getSubgroup: (name: string) => subgroups.find(({ category }) => category === name)!,
    getExcludedCount: (title: string) => flow.exclusions.find(({ reason }) => reason === title)!.count,
  };
}

function exportReports(...reports: ReturnType<typeof buildReport>[]): void {
  const { db } = createEmptyStudy();
  for (const { data, scoreGroups, options } of reports) guardStudyExport(db, data, scoreGroups, options)();
}

const NOTES = [...createNotes("f", 60, { sex: "F" }), ...createNotes("m", 60, { sex: "M" })];

test("a subgroup that gains 4 patients needs confirmation, although the total gains 44", () => {
  const first = buildReport(NOTES);
  const second = buildReport([...NOTES, ...createNotes("f+", 4, { sex: "F" }), ...createNotes("m+", 40, { sex: "M" })]);
  expect(second.getSubgroup("Female").noteCount - first.getSubgroup("Female").noteCount).toBe(4);
  expect(() => exportReports(first, second)).toThrow(/by 4 patients .* subgroup "Sex: Female" at East/);
});

test("a grown study whose small groups conflict can be exported without its breakdowns", () => {
  const first = buildReport(NOTES, { excludedRows: createExcludedRows({ no_note: 40, late_note: 30 }) });
  const notes = [...NOTES, ...createNotes("f+", 4, { sex: "F" }), ...createNotes("m+", 40, { sex: "M" })];
  const excludedRows = createExcludedRows({ no_note: 60, late_note: 33 });
  expect(() => exportReports(first, buildReport(notes, { excludedRows }))).toThrow("--omit-breakdowns");
  const second = buildReport(notes, { excludedRows, omitBreakdowns: true });
  expect(() => exportReports(first, second)).not.toThrow();
  expect(second.subgroups).toEqual([]);
  expect(second.flow).toMatchObject({
    exclusions: [{ reason: "Reasons withheld", count: 93 }],
    lateNoteReadmissionRate: null,
  });
});

test("a merged subgroup is compared with the sum of its parts, in either order of the exports", () => {
  const createRaces = (...counts: number[]) =>
    ["White", "Asian", "Black"].flatMap((race, index) => createNotes(race, counts[index]!, { race }));
  const merged = buildReport(createRaces(60, 20, 20));
  const split = buildReport(createRaces(100, 22, 24));
  const partCount = split.getSubgroup("Asian").noteCount + split.getSubgroup("Black").noteCount;
  expect(partCount - merged.getSubgroup("All others").noteCount).toBe(6);
  expect(() => exportReports(merged, split)).toThrow(/by 6 patients .* "Race: All others"/);
  expect(() => exportReports(split, merged)).toThrow(/by 6 patients .* "Race: All others"/);
});

test("3 stays that change their exclusion reason need confirmation, although no total changes", () => {
  const excludedRows = createExcludedRows({ no_note: 40, age: 30 });
  const first = buildReport(NOTES, { excludedRows });
  const second = buildReport(NOTES, {
    excludedRows: excludedRows.map((row, index) => (index < 3 ? { ...row, reason: "age" } : row)),
  });
  expect(first.getExcludedCount("No note") - second.getExcludedCount("No note")).toBe(3);
  expect(() => exportReports(first, second)).toThrow(/by 3 patients .* stays excluded as/);
});

test("late-note stays that gain 2 readmissions need confirmation", () => {
  const excludedRows = createExcludedRows({ late_note: 40 });
  const addedRows = createNotes("late+", 20).map((note, index): ExcludedRow => ({
    ...note,
    label: Number(index < 2),
    reason: "late_note",
  }));
  const first = buildReport(NOTES, { excludedRows });
  const second = buildReport(NOTES, { excludedRows: [...excludedRows, ...addedRows] });
  expect(60 * second.flow.lateNoteReadmissionRate! - 40 * first.flow.lateNoteReadmissionRate!).toBeCloseTo(2);
  expect(() => exportReports(first, second)).toThrow(/by 2 patients .* late-note stays with a readmission/);
});

test("bins that another capacity shifts need confirmation, also after a recalibration", () => {
  const notes = createRankedNotes(200);
  const first = buildReport(notes, { capacity: 0.2 });
  const second = buildReport(notes, { capacity: 0.5 });
  expect([first.edges.slice(0, 4), second.edges.slice(0, 4)]).toEqual([
    [0, 40, 62, 84],
    [0, 22, 44, 66],
  ]);
  const message = /score bins of the curves.*export at the earlier follow-up capacity/;
  expect(() => exportReports(first, second)).toThrow(message);
  const recalibratedNotes = notes.map((note) => ({ ...note, score: note.score / 2 }));
  expect(() => exportReports(first, buildReport(recalibratedNotes, { capacity: 0.5 }))).toThrow(message);
});

test("a bin of one score that gains 4 patients needs confirmation", () => {
  const notes = [...createNotes("high", 40, { score: 0.6 }), ...createNotes("low", 80, { score: 0.2 })];
  const addedNotes = [...createNotes("high+", 4, { score: 0.6 }), ...createNotes("low+", 40, { score: 0.2 })];
  const first = buildReport(notes);
  const second = buildReport([...notes, ...addedNotes]);
  expect(second.edges[1]! - first.edges[1]!).toBe(4);
  expect(() => exportReports(first, second)).toThrow(/by 2 patients .* score bins of the curves/);
});

test("a subgroup that gains 3 flagged stays needs confirmation, although the bins are the same", () => {
  const isFemale = (index: number) => index < 20 || (index >= 44 && index < 47) || index >= 140;
  const notes = createRankedNotes(176).map((note, index) => ({ ...note, sex: isFemale(index) ? "F" : "M" }));
  const first = buildReport(notes, { capacity: 0.25 });
  const second = buildReport(notes, { capacity: 0.5 });
  expect(second.edges).toEqual(first.edges);
  const addedFraction = second.getSubgroup("Female").flaggedFraction! - first.getSubgroup("Female").flaggedFraction!;
  expect(addedFraction * first.getSubgroup("Female").noteCount).toBeCloseTo(3);
  expect(() => exportReports(first, second)).toThrow(/by 3 patients .* flagged stays of the subgroup "Sex: Female"/);
});

test("the same report, a retrained model, and growth in every cell need no confirmation", () => {
  const excludedRows = createExcludedRows({ no_note: 40, late_note: 30, age: 3 });
  const first = buildReport(NOTES, { excludedRows });
  // The new ranking is close to the old one, so their bins differ by a few patients whom no reader can identify.
  const retrainedNotes = NOTES.map((note, index) => ({ ...note, score: note.score + (index % 7) / 100 }));
  const grownNotes = [...NOTES, ...createNotes("f+", 24, { sex: "F" }), ...createNotes("m+", 24, { sex: "M" })];
  const retrained = buildReport(retrainedNotes, { excludedRows });
  const grown = buildReport(grownNotes, { excludedRows: createExcludedRows({ no_note: 70, late_note: 60, age: 3 }) });
  expect(() => exportReports(first, first, retrained, grown, first)).not.toThrow();
});
