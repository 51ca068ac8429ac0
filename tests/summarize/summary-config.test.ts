import { expect, test } from "vitest";
import { SummarizeOptions } from "../../main/summarize/options.ts";
import { DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import { createSummarySet } from "../../main/summarize/summary-config.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";

const PROMPTS = {
  leadIn: "Lead-in.",
  closing: "Closing.",
  aspects: [{ name: "sleep", instruction: "Summarize the sleep.", sections: ["sleep"], cues: ["insomnia"] }],
};

// A different hash would make every site summarize its notes again after an upgrade.
test.for([
  ["extractive", "extractive 1", "37842808efcc1b42d3a6b0e0833355c43ca1bf111a05691782186e9c767fefc0"],
  ["model.gguf", "a".repeat(64), "96687282df3b284901085f09510654bc05420f865a2d21fc2b0c9308b5176433"],
] as const)(
  "the config hash of %s summaries equals that of released versions",
  async ([summarizer, checksum, expected]) => {
    const { db } = await StageRunner.createWithImport({ "note.txt": "A note." });
    createSummarySet(
      db,
      { name: summarizer, checksum, device: "CPU" },
      SummarizeOptions.parse({ summarizer }),
      PROMPTS,
    );
    expect(db.prepare("SELECT digest FROM recipe").pluck().all()).toEqual([expected]);
  },
);

test("with the extractive summarizer, edited instructions make nothing stale, and edited cues do", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.summarize();
  await stages.train({ inputs: ["plain"] });
  const summarizeWith = (changes: object) =>
    stages.summarize({
      prompts: { ...DEFAULT_PROMPTS, aspects: DEFAULT_PROMPTS.aspects.map((aspect) => ({ ...aspect, ...changes })) },
    });
  expect((await summarizeWith({ instruction: "Edited." }))[0]).toMatch(/^Summarized 0 notes/);
  expect(stages.listStaleModels()).toEqual([]);
  await summarizeWith({ cues: ["sleep"] });
  expect(stages.listStaleModels()).toEqual(["svm"]);
  await summarizeWith({ instruction: "Edited again." });
  expect(stages.listStaleModels()).toEqual([]);
});
