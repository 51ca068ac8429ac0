import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import { mergeSummaries } from "../../main/classify/inputs.ts";
import { type CountMatrix, CountMatrixCache } from "../../main/classify/linear/count-matrix-cache.ts";
import { DesignMatrix, mapLanes } from "../../main/classify/linear/design-matrix.ts";
import linearWorker from "../../main/classify/linear/linear-worker.ts";
import { fitLogistic } from "../../main/classify/linear/logistic.ts";
import { fitSparseLogistic } from "../../main/classify/linear/mcp.ts";
import { PackedCountsReader } from "../../main/classify/linear/packed-counts.ts";
import { createLinearScorer } from "../../main/classify/linear/scorer.ts";
import { RAW_COUNTS, createTfIdfTransform } from "../../main/classify/linear/tf-idf.ts";
import { computeDot } from "../../main/classify/linear/vectors.ts";
import { WordCounter } from "../../main/classify/linear/word-counter.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { ThreadPool } from "../../main/lib/thread-pool.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";
import { buildCountMatrix, createTextDataset, assignRoundRobinFolds, ignoreProgress } from "../support/count-matrix.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";

const expectCloseTo = (values: ArrayLike<number>, digits: number) =>
  Array.from(values, (value) => expect.closeTo(value, digits) as number);

function decodeRows({ wordCounts, vocabulary }: CountMatrix) {
  const reader = new PackedCountsReader(wordCounts);
  const formatEntry = (_: unknown, k: number) => `${vocabulary[reader.columns[k]!]} ${reader.counts[k]}`;
  return Array.from(wordCounts.rowAddresses, (_, row) =>
    Array.from({ length: reader.readRow(row) }, formatEntry).sort(),
  );
}

/** Returns a text in which each word has the higher of its counts in `first` and `second`. */
function computeTextUnion(first: string, second: string): string {
  const unmatched = Map.groupBy(first.split(" "), (word) => word);
  return [first, ...second.split(" ").filter((word) => !unmatched.get(word)?.pop())].join(" ");
}

test("merged counts equal those of the joined texts, and a union has each word's maximum count", async () => {
  const text = fc.array(fc.constantFrom("aa", "bb", "cc", "summary")).map((words) => words.join(" "));
  const sites = fc.array(fc.array(fc.record({ a: text, b: text }), { minLength: 1 }), { minLength: 1, maxLength: 3 });
  const property = fc.property(sites, async (notes) => {
    const cache = new CountMatrixCache(new ThreadPool(linearWorker, 0), ["a", "b"]);
    const datasets = notes.map(createTextDataset);
    expect(decodeRows(await cache.getCounts(datasets[0]!, "merged", ignoreProgress))).toEqual(
      decodeRows(await buildCountMatrix(notes[0]!.map(({ a, b }) => mergeSummaries([a, b])))),
    );
    expect(decodeRows(await cache.takeUnion(datasets, ["a", "b"], ignoreProgress))).toEqual(
      decodeRows(await buildCountMatrix(notes.flat().map(({ a, b }) => computeTextUnion(a, b)))),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a union over many blocks reuses their memory without overwriting an unread row", async () => {
  const random = new SeededRandom("blocks");
  const text = (size: number) => Array.from({ length: size }, () => `w${random.nextInteger(0, 40_000)}`).join(" ");
  const notes = Array.from({ length: 800 }, () => ({ full: text(3000), plain: text(20) }));
  const cache = new CountMatrixCache(new ThreadPool(linearWorker, 0), []);
  const dataset = createTextDataset(notes);
  const initialBytes = (await cache.getCounts(dataset, "full", ignoreProgress)).wordCounts.memory.buffer.byteLength;
  const matrix = await cache.takeUnion([dataset], ["full", "plain"], ignoreProgress);
  expect(matrix.wordCounts.memory.buffer.byteLength).toBeLessThan(2 * initialBytes);
  const isSampledRow = (_: unknown, row: number) => row % 40 === 39;
  expect(
    decodeRows({
      ...matrix,
      wordCounts: { ...matrix.wordCounts, rowAddresses: matrix.wordCounts.rowAddresses.filter(isSampledRow) },
    }),
  ).toEqual(
    decodeRows(
      await buildCountMatrix(notes.filter(isSampledRow).map(({ full, plain }) => computeTextUnion(full, plain))),
    ),
  );
});

test("every lane's products match a naive computation, with over 65,536 words and counts above 255", async () => {
  const random = new SeededRandom("products");
  const word = () => `w${random.nextInteger(0, 1) ? random.nextInteger(0, 70_000) : random.nextInteger(0, 20)}`;
  const allWordsText = Array.from({ length: 70_001 }, (_, index) => `w${index}`).join(" ");
  const texts = [allWordsText, allWordsText, "", "w69999 ".repeat(70_000) + "w3 ".repeat(300)];
  while (texts.length < 30) texts.push(Array.from({ length: 200 }, word).join(" "));
  const labels = texts.map(() => 0);
  const design = new DesignMatrix(
    { ...assignRoundRobinFolds(labels), wordCounts: (await buildCountMatrix(texts)).wordCounts },
    "tf-idf",
  );
  const sampleVector = (length: number) => Float64Array.from({ length }, () => random.nextGaussian());
  const forward = mapLanes((lane) => ({
    lane,
    byColumn: sampleVector(design.columnCount + 1),
    byRow: sampleVector(texts.length),
  }));
  const backward = mapLanes((lane) => ({
    lane,
    byColumn: sampleVector(design.columnCount + 1),
    byRow: sampleVector(texts.length),
  }));
  design.multiply(forward);
  design.multiplyTransposed(backward);
  const counter = new WordCounter();
  for (const text of texts) counter.addText(text);
  const matrix = counter.getMatrix();
  for (const { lane, byColumn, byRow } of forward) {
    const { getValue } = createTfIdfTransform(design.idf![lane]!);
    const margins = texts.map((_, row) => {
      const words = [...matrix.columns.subarray(matrix.rowOffsets[row], matrix.rowOffsets[row + 1])];
      const values = words.map((column, k) => getValue(matrix.values[matrix.rowOffsets[row]! + k]!, column));
      const length = Math.sqrt(values.reduce((sum, value) => sum + value ** 2, 0)) || 1;
      return words.reduce((sum, column, k) => sum + (byColumn[column]! * values[k]!) / length, byColumn.at(-1)!);
    });
    expect([...byRow]).toEqual(expectCloseTo(margins, 5));
    expect(computeDot(backward[lane]!.byColumn, byColumn)).toBeCloseTo(computeDot(backward[lane]!.byRow, byRow), 8);
  }
});

test("the sparse fit selects the informative words, with the weights of a logistic regression on them alone", async () => {
  const random = new SeededRandom("sparse");
  const rows = Array.from({ length: 3000 }, () => [
    random.nextGaussian(),
    ...Array.from({ length: 60 }, () => Number(random.nextBoolean(0.4))),
  ]);
  const labels = rows.map((row) =>
    Number(random.nextBoolean(sigmoid(0.5 * row[0]! + 1.2 * row[7]! - 1.2 * row[30]! - 1))),
  );
  const texts = rows.map((row) =>
    row.flatMap((isPresent, column) => (column > 0 && isPresent ? [`w${column}`] : [])).join(" "),
  );
  const { wordCounts: words, vocabulary } = await buildCountMatrix(texts);
  const createProblem = (...columns: number[]) => ({
    ...assignRoundRobinFolds(labels),
    termColumns: columns.map((column) => Float32Array.from(rows, (row) => row[column]!)),
    cValues: [1],
  });
  const { weights } = fitSparseLogistic(
    { ...createProblem(0), wordCounts: words, baseline: fitLogistic(createProblem(0), () => {}) },
    () => {},
  );
  const wordColumns = ["w7", "w30"].map((word) => 1 + vocabulary.indexOf(word));
  expect(weights.filter(Boolean)).toHaveLength(4);
  expect([0, ...wordColumns, 61].map((column) => weights[column])).toEqual(
    expectCloseTo(fitLogistic(createProblem(0, 7, 30), () => {}).weights, 2),
  );
});

test("predictions are bit-identical on one thread and on three", async () => {
  const { files } = simulateHospitals({ East: 900, West: 300 });
  const predictions = [];
  for (const threads of ["1", "3"]) {
    vi.stubEnv("TRIPTYCH_THREADS", threads);
    const stages = await StageRunner.createWithImport(files);
    await stages.summarize();
    await stages.train({ classifiers: BUILT_IN_MODELS });
    predictions.push(stages.exportRows("predictions"));
  }
  expect(predictions[0]!.length).toBeGreaterThan(4000);
  expect(predictions[1]).toEqual(predictions[0]);
});

test("an occlusion's score equals that of the texts with the span removed", async () => {
  const vocabulary = ["aa", "bb", "cc", "dd"];
  const scorer = createLinearScorer({
    textInputs: ["a", "b"],
    vocabulary,
    weights: Float32Array.of(0.3, -0.2, 0.1, 0.05, 0),
    transform: RAW_COUNTS,
  });
  const spans = ["aa bb.", "bb cc cc.", "dd ee."];
  const text = fc.array(fc.constantFrom(...spans)).map((parts) => parts.join(" "));
  const property = fc.property(fc.record<Record<string, string>>({ a: text, b: text }), async (texts) => {
    const createOccludedNote = (span: string) => ({
      fields: {},
      getText: (input: string) => texts[input]!.replaceAll(span, ""),
    });
    expect(await scorer.scoreOcclusions(createOccludedNote("zz"), spans)).toEqual(
      expectCloseTo(await scorer.score(spans.map(createOccludedNote)), 9),
    );
  });
  await fc.assert(property, { seed: 1 });
});
