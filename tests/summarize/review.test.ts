import * as fc from "fast-check";
import { expect, test } from "vitest";
import { splitText } from "../../main/summarize/chunking.ts";
import { DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import { createSummaryReviewer } from "../../main/summarize/review.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

const NOTE =
  "She was admitted on 2021-03-04 with mania. She was started on lithium 1,200 mg. She lives with her sister. Cocaine screen was positive.";
const reviewSummary = createSummaryReviewer(NOTE);

test("a sentence is aligned with its source, and terms that the note lacks are listed", () => {
  const [doseSentence, dateSentence, inventedSentence] = reviewSummary(
    "plain",
    "Lithium 1200 mg was started. Admitted with mania on 03/04/21, in March. Got quetiapine 50 mg in October, 2021-10-09.",
  );
  expect(NOTE.slice(doseSentence!.supportingSpan!.start, doseSentence!.supportingSpan!.end)).toBe(
    "She was started on lithium 1,200 mg.",
  );
  expect([doseSentence!.unsupportedTerms, dateSentence!.unsupportedTerms]).toEqual([[], []]);
  expect(inventedSentence).toMatchObject({
    supportingSpan: null,
    unsupportedTerms: ["50", "2021-10-09", "October", "quetiapine"],
  });
});

test("a line in the risk factor or timeline format gets a heading, and any other line does not", () => {
  expect(
    reviewSummary(
      "riskfactor",
      "In sum:\n3. **Interpersonal**: Lives with her sister (positive)\n7: Substance use: screen was positive for cocaine",
    ),
  ).toMatchObject([
    { text: "In sum:" },
    { heading: "Interpersonal", valence: "positive", unsupportedTerms: [] },
    { heading: "Substance", valence: undefined },
  ]);
  expect(reviewSummary("timeline", "- 2021-03-04 10:30: Admitted.\nNote: none").map(({ heading }) => heading)).toEqual([
    "2021-03-04 10:30",
    undefined,
  ]);
});

test("the chunks of a text concatenate to that text", async () => {
  await fc.assert(
    fc.property(
      fc.string({ unit: fc.constantFrom("a", " ", ". ", "\n"), size: "large" }),
      fc.integer({ min: 1, max: 9 }),
      (text, chunkCount) => {
        expect(splitText(text, chunkCount).join("")).toBe(text);
        expect(splitText(text, chunkCount).length).toBeLessThanOrEqual(chunkCount);
      },
    ),
  );
});

test("an added aspect leaves the other summaries as they are, and can be trained on and voted with", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(40) });
  await stages.summarize();
  const listRowIds = () => stages.db.prepare("SELECT rowid FROM summary ORDER BY rowid").pluck().all();
  const initialRowIds = listRowIds();
  const sleepAspect = { name: "sleep", instruction: "Sum up the sleep.", sections: [], cues: [] };
  await stages.summarize({ prompts: { ...DEFAULT_PROMPTS, aspects: [...DEFAULT_PROMPTS.aspects, sleepAspect] } });
  expect([listRowIds().slice(0, 120), listRowIds().length]).toEqual([initialRowIds, 160]);
  await stages.train({
    classifiers: ["svm", createTinyEncoder()],
    inputs: ["sleep", "soft_vote"],
    seeds: 1,
    epochs: 1,
  });
  expect(stages.getMetrics().results.map(({ input }) => input)).toEqual(["sleep", "sleep", "soft_vote"]);
});
