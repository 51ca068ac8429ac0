// Extends the reconstruction solver to the secondary analyses: by year, by outcome, refitted and with the late notes.
import { formatEpochDay } from "../../main/lib/calendar.ts";
import type { StoredStudyResults } from "../../main/report/results-serializers.ts";
import { type CellSelector, CountConstraints, MAX_SMALL_CELL_SIZE, type ValuePredicate } from "./count-constraints.ts";
import { listLateTestRows, TEMPORAL_START_DAY } from "./random-studies.ts";
import type { GroundTruth, PublishedReport } from "./reconstruction-solver.ts";

type Constraints = CountConstraints<{ patient_id: string }>;

interface PublishedOutcomeCounts {
  notes: number | null;
  readmitted: number | null;
}

function isOneOf(...values: string[]): ValuePredicate {
  return (value) => values.includes(value);
}

/** Adds a cell's two classes. `selectClass` returns the selector of the cell's rows with that label. */
function addOutcomeCounts(
  constraints: Constraints,
  derivation: string,
  selectClass: (label: "0" | "1") => CellSelector,
  { notes, readmitted }: PublishedOutcomeCounts,
  isRounded: boolean,
): void {
  if (notes === null || readmitted === null) return;
  for (const [label, count] of [
    ["1", readmitted],
    ["0", notes - readmitted],
  ] as const)
    constraints.addCount(
      `${derivation}, label ${label}`,
      selectClass(label),
      isRounded ? [Math.max(15, count - 2), count + 2] : count,
    );
}

/** The dimensions are the label, the split, and the year with whether it is in the temporal validation's test period. */
function buildTimeConstraints(
  results: StoredStudyResults,
  truth: GroundTruth,
  site: string,
  isRounded: boolean,
): Constraints {
  const constraints = new CountConstraints(
    truth.notes.filter((note) => truth.getMemberSites(site).includes(note.site)),
    ({ label }) => label,
    ({ split }) => split,
    ({ dischargeDay }) => `${formatEpochDay(dischargeDay!).slice(0, 4)} ${dischargeDay! >= TEMPORAL_START_DAY}`,
  );
  const addCell = (title: string, selector: CellSelector, counts: PublishedOutcomeCounts, isCellRounded = isRounded) =>
    addOutcomeCounts(constraints, `${site} ${title}`, (label) => [isOneOf(label), ...selector], counts, isCellRounded);
  const siteCounts = results.cohort.find((counts) => counts.site === site)!;
  addCell("overall", [], siteCounts, false);
  addCell("test", [isOneOf("test")], { notes: siteCounts.test, readmitted: siteCounts.testReadmitted }, false);
  for (const split of ["train", "dev"] as const)
    constraints.addCount(`${site} ${split}`, [undefined, isOneOf(split)], siteCounts[split]);

  const years = results.by_year.filter((row) => row.site === site);
  for (const row of years) {
    const isInYears: ValuePredicate = (value) =>
      (row === years[0] || Number.parseInt(value) >= row.from) &&
      (row === years.at(-1) || Number.parseInt(value) <= row.to);
    addCell(`in ${row.from}`, [undefined, isInYears], row);
  }
  for (const refit of results.refits.filter((row) => row.site === site)) {
    const selector =
      refit.design === "temporal" ? [undefined, (value: string) => value.endsWith("true")] : [isOneOf("test")];
    addCell(refit.design, selector, refit);
  }
  return constraints;
}

/** The one dimension is a test note's labels under all outcomes. */
function buildOutcomeConstraints(
  results: StoredStudyResults,
  truth: GroundTruth,
  site: string,
  isRounded: boolean,
): Constraints {
  const constraints = new CountConstraints(
    truth.notes.filter((note) => note.split === "test" && truth.getMemberSites(site).includes(note.site)),
    ({ outcomeLabels = [] }) => outcomeLabels.map((label) => label ?? "-").join(""),
  );
  for (const [index, row] of results.by_outcome.filter((outcome) => outcome.site === site).entries()) {
    const selectClass = (label: string) => [(labels: string) => labels[index] === label];
    addOutcomeCounts(
      constraints,
      `${site} ${row.outcome} in ${row.window} days`,
      selectClass,
      row,
      isRounded && index > 0,
    );
  }
  return constraints;
}

/** The dimensions are the label, and the site of a test note or "late". */
function buildLateNoteConstraints(results: StoredStudyResults, truth: GroundTruth, isRounded: boolean): Constraints {
  const lateRows = listLateTestRows(truth.excludedRows).map((row) => ({ ...row, site: "late" }));
  const constraints = new CountConstraints(
    [...truth.notes.filter(({ split }) => split === "test"), ...lateRows],
    ({ label }) => label,
    ({ site }) => site,
  );
  for (const { site, test, testReadmitted } of results.cohort) {
    const selectClass = (label: string) => [isOneOf(label), isOneOf(...truth.getMemberSites(site))];
    addOutcomeCounts(constraints, `${site} test`, selectClass, { notes: test, readmitted: testReadmitted }, false);
  }
  for (const refit of results.refits.filter(({ design, site }) => site === null && design !== "temporal")) {
    const isIncluded = (site: string) => refit.design === "late_notes" || site !== "late";
    addOutcomeCounts(constraints, refit.design, (label) => [isOneOf(label), isIncluded], refit, isRounded);
  }
  return constraints;
}

/** Two outcomes' AUROCs differ only if their events do, which turns a rounded count's bounds into an exact difference. */
function findNearlyEqualOutcomes({ by_outcome }: StoredStudyResults, truth: GroundTruth): string[] {
  return [...Map.groupBy(by_outcome, ({ site }) => site)].flatMap(([site, rows]) => {
    const notes = truth.notes.filter((note) => note.split === "test" && truth.getMemberSites(site).includes(note.site));
    return rows.flatMap(({ auroc, outcome, window }, index) => {
      const changedNotes = notes.filter(
        ({ label, outcomeLabels = [] }) => (outcomeLabels[index] === 1) !== (label === 1),
      );
      const patientCount = new Set(changedNotes.map(({ patient_id }) => patient_id)).size;
      const isSmall = patientCount > 0 && patientCount <= MAX_SMALL_CELL_SIZE;
      return auroc && isSmall
        ? [`${changedNotes.length} = ${site}'s events that ${outcome} in ${window} days changes`]
        : [];
    });
  });
}

/** Returns the derivation of each small cell that can be recovered, and each published count that is wrong. */
export function reconstructFromAnalyses(
  { html, results }: PublishedReport,
  truth: GroundTruth,
): { recovered: string[]; contradictions: string[] } {
  const isRounded = html.includes("Statistical disclosure control");
  const allConstraints = [
    ...results.cohort.flatMap(({ site }) =>
      [buildTimeConstraints, buildOutcomeConstraints].map((build) => build(results, truth, site, isRounded)),
    ),
    buildLateNoteConstraints(results, truth, isRounded),
  ];
  return {
    recovered: [
      ...allConstraints.flatMap((constraints) => constraints.recoverSmallCells(3)),
      ...findNearlyEqualOutcomes(results, truth),
    ],
    contradictions: allConstraints.flatMap(({ contradictions }) => contradictions),
  };
}
