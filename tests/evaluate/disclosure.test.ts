import * as fc from "fast-check";
import { expect, test } from "vitest";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";

const disclosure = new DisclosureControl(true);

function createRows(noteCount: number, patientCount: number, label = 1, idPrefix = "") {
  return Array.from({ length: noteCount }, (_, index) => ({
    patient_id: `${idPrefix}${label}-${index % patientCount}`,
    label,
  }));
}

test.for([
  { noteCount: 11, patientCount: 2, expected: null },
  { noteCount: 40, patientCount: 10, expected: null },
  { noteCount: 11, patientCount: 11, expected: 11 },
  { noteCount: 0, patientCount: 0, expected: 0 },
])("$noteCount notes of $patientCount patients are disclosed as $expected", ({ noteCount, patientCount, expected }) => {
  expect(disclosure.discloseCount(createRows(noteCount, patientCount))).toBe(expected);
});

test.for([
  { noteCount: 40, patientCount: 10, expected: null },
  { noteCount: 14, patientCount: 14, expected: null },
  { noteCount: 43, patientCount: 11, expected: 45 },
])("$noteCount notes of $patientCount patients are rounded to $expected", ({ noteCount, patientCount, expected }) => {
  expect(disclosure.roundCount(createRows(noteCount, patientCount))).toBe(expected);
});

test("metrics are not reportable if one class has many notes but only 10 patients", () => {
  expect(disclosure.canReportMetrics([...createRows(30, 10), ...createRows(50, 50, 0)])).toBe(false);
});

test("merging a reportable partition gives reportable groups, and loses no note", async () => {
  const classSizesArbitrary = fc.array(fc.tuple(fc.nat(30), fc.nat(30)), { minLength: 1, maxLength: 8 });
  await fc.assert(
    fc.property(classSizesArbitrary, (classSizesByGroup) => {
      const groups = classSizesByGroup.map((classSizes, groupIndex) => ({
        rows: classSizes.flatMap((size, label) => createRows(size, size, label, `${groupIndex} `)),
      }));
      const allRows = groups.flatMap(({ rows }) => rows);
      fc.pre(disclosure.canReportMetrics(allRows));
      const { separate, merged } = disclosure.mergeSmallGroups(groups);
      const partitions = [[...separate.map((group) => [group]), merged], disclosure.mergeAdjacentGroups(groups)];
      for (const partition of partitions) {
        const cells = partition.map((members) => members.flatMap(({ rows }) => rows));
        expect(cells.every(disclosure.canReportMetrics)).toBe(true);
        expect(cells.flat()).toHaveLength(allRows.length);
      }
    }),
    { seed: 1 },
  );
});
