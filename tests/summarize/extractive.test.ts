import * as fc from "fast-check";
import { expect, test } from "vitest";
import { splitSentences } from "../../main/summarize/sentences.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";

const NOTE = `History of Present Illness:
Symptoms began in spring.

SOCIAL HISTORY
Keeps bees.

LABS
Sodium was 140.

Brief Hospital Course:
Seen by Dr. A. on the ward, where 2.5 mg of the medicine was given
at night. Did well.`;

async function summarizeNote(text: string, maxTokens = 512) {
  const stages = await StageRunner.createWithImport({ "n.txt": text });
  const messages = await stages.summarize({ maxTokens });
  return { messages, texts: stages.exportRows("summaries").map((row) => row.text) };
}

test("each aspect selects its own sections, and the result says that no language model was used", async () => {
  const { messages, texts } = await summarizeNote(NOTE);
  expect(texts).toEqual([
    "Seen by Dr. A. on the ward, where 2.5 mg of the medicine was given at night.\nDid well.",
    "Keeps bees.",
    "Symptoms began in spring.",
  ]);
  expect(messages[0]).toContain("extractive summarizer (no language model)");
});

test("without a match the leading sentences are selected, and a truncated sentence is flagged", async () => {
  expect((await summarizeNote("One two. Three four. Five six.", 8)).texts[0]).toBe("One two.\nThree four.");
  expect((await summarizeNote("Word ".repeat(50), 8)).messages[1]).toBe("3 summaries reached the length limit.");
});

test("sentences are in order, and each equals its range of the note up to whitespace", async () => {
  const noteTexts = fc.string({ unit: fc.constantFrom("Ab", " cd", ".", " ", "\n", "PLAN", ":", "- ", "1. ") });
  await fc.assert(
    fc.property(noteTexts, (note) => {
      let previousEnd = 0;
      for (const { text: sentence, start, end } of splitSentences(note)) {
        expect(start).toBeGreaterThanOrEqual(previousEnd);
        expect(note.slice(start, end).replaceAll(/\s/g, "")).toBe(sentence.replaceAll(/\s/g, ""));
        previousEnd = end;
      }
    }),
  );
});

test("a limit selects a fixed sample, which a larger limit extends", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(30) });
  await stages.summarize({ limit: 5 });
  expect((await stages.summarize({ limit: 8 }))[0]).toMatch(/^Summarized 3 notes.*5 had summaries already/);
  expect(stages.exportRows("summaries")).toHaveLength(24);
});
