import * as fc from "fast-check";
import { expect, test } from "vitest";
import { fitCalibration } from "../../main/classify/calibration.ts";
import { DesignMatrix } from "../../main/classify/linear/design-matrix.ts";
import { solveDual, solvePrimal } from "../../main/classify/linear/svm.ts";
import { WordCounter } from "../../main/classify/linear/word-counter.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { logit } from "../../main/statistics/logistic.ts";
import { buildCountMatrix, assignRoundRobinFolds } from "../support/count-matrix.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { readCsv, requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

test("words are tokenized as in scikit-learn", async () => {
  const text = fc.string({
    unit: fc.constantFrom("a", "B", "_", "7", " ", "-", "µ", "É", "中", "😀", "𐐀", "\0"),
    size: "medium",
  });
  await fc.assert(
    fc.property(fc.array(text), (texts) => {
      const counter = new WordCounter(["known"]);
      for (const rowText of texts) counter.addText(rowText);
      const { rowOffsets: starts, columns, values } = counter.getMatrix();
      for (const [row, rowText] of texts.entries()) {
        const actualCounts = Array.from(columns.subarray(starts[row], starts[row + 1]), (column, k) => [
          counter.vocabulary[column],
          values[starts[row]! + k],
        ]);
        const words = Map.groupBy(rowText.toLowerCase().match(/[\p{L}\p{N}_]{2,}/gu) ?? [], (word) => word);
        expect(actualCounts).toEqual(Array.from(words, ([word, occurrences]) => [word, occurrences.length]));
      }
    }),
  );
});

test("the SVM matches scikit-learn's vocabulary, margins and AUROC", async ({ skip }) => {
  const table = requireSharedPath(skip, "data/medical-abstracts/notes.csv");
  const counter = new WordCounter();
  for (const { text, split } of readCsv(table)) if (split === "train") counter.addText(text!);
  expect(counter.vocabulary.length).toBe(17_047);

  const stages = await StageRunner.createWithImport(table);
  await stages.train();
  const margins = new Map(
    stages.exportRows("predictions").map(({ note_id, probability }) => [note_id, logit(Number(probability))]),
  );
  const errors = readCsv(requireSharedPath(skip, "reference/svm/margins.csv")).map(({ note_id, margin }) =>
    Math.abs(margins.get(note_id!)! - Number(margin)),
  );
  expect(Math.max(...errors)).toBeLessThan(0.002);
  expect(stages.getMetrics().results[0]!.auroc.mean).toBeCloseTo(0.6125, 3);
});

test("the primal and the dual solver reach the same weights in every fold", async () => {
  const notes = generateLabelledNotes(300, { signal: 0.7 });
  const { wordCounts: words } = await buildCountMatrix(notes.map(({ text }) => text));
  const design = new DesignMatrix(
    { ...assignRoundRobinFolds(notes.map(({ label }) => label)), wordCounts: words },
    "counts",
  );
  const [primal, dual] = [solvePrimal, solveDual].map((fit) =>
    fit(design, () => ({ gradient: 1e-5 })).flatMap(({ weights }) => [...weights]),
  );
  expect(primal).toEqual(dual!.map((weight) => expect.closeTo(weight, 3) as number));
});

test("calibration never reverses a ranking, even on few notes", () => {
  const random = new SeededRandom("calibration");
  for (let iteration = 0; iteration < 200; iteration++) {
    const labels = [0, 1, ...Array.from({ length: iteration % 40 }, () => Number(random.nextBoolean(0.3)))];
    expect(
      fitCalibration(
        labels.map(() => random.nextFloat()),
        labels,
      )!.slope,
    ).toBeGreaterThan(0);
  }
});
