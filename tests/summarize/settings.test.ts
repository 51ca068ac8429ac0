import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { z } from "zod";
import { TrainOptions } from "../../main/classify/options.ts";
import { CohortRules } from "../../main/cohort/rules.ts";
import { getValidationError, stripFlagHints } from "../../main/lib/validation.ts";
import { readDraftSettings, saveDraftSettings } from "../../main/pipeline/draft-settings.ts";
import { SummarizeOptions } from "../../main/summarize/options.ts";
import { Aspect, toAspectName, DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import { selectRatingSample } from "../../main/summarize/rating-repository.ts";
import { currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

test("a draft setting is kept until a job uses it, and does not return after a later job", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(10) });
  const draft = { rules: CohortRules.parse({ window: 90 }), prompts: { ...DEFAULT_PROMPTS, leadIn: "Mine" }, seeds: 0 };
  saveDraftSettings(stages.study, draft);
  await stages.buildCohort();
  expect(readDraftSettings(stages.study)).toEqual(draft);
  await stages.buildCohort({ window: 90 });
  await stages.summarize({ prompts: draft.prompts });
  expect(readDraftSettings(stages.study)).toEqual({ seeds: 0 });
  await stages.buildCohort({ window: 14 });
  expect(readDraftSettings(stages.study)).toEqual({ seeds: 0 });
});

test.for([
  ["Idées suicidaires", "idées_suicidaires", "Idées suicidaires passives."],
  ["Ide\u0301es", "idées", "Idées noires."],
  ["Сон и аппетит", "сон_и_аппетит", "Сон нарушен."],
  ["睡眠", "睡眠", "患者睡眠不佳."],
  ["नींद", "नींद", "नींद कम है."],
] as const)("an aspect can be named %s", async ([title, name, sentence]) => {
  expect(toAspectName(title)).toBe(name);
  const text = `The weather was fine that day.\n${sentence}\nA taxi was called at noon.`;
  const stages = await StageRunner.createWithImport({ "notes.csv": [{ note_id: "a", text }] });
  const aspects = [Aspect.parse({ name, instruction: title })];
  await stages.summarize({ prompts: { ...DEFAULT_PROMPTS, aspects }, aspects: [title] });
  expect(stages.exportRows("summaries")).toMatchObject([{ aspect: name, text: sentence }]);
});

test("a rated note stays in the rating sample as more notes are summarized, whichever aspect was rated", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(300) });
  await stages.summarize({ limit: 25 });
  const summarySet = currentSummarySet.read(stages.db)!;
  stages.db
    .prepare("INSERT INTO rating SELECT body_id, recipe_id, 'minor' FROM summary WHERE recipe_id = ?")
    .run(summarySet.configIds[2]);
  const initialSample = selectRatingSample(stages.db, summarySet);
  await stages.summarize();
  expect([initialSample.length, selectRatingSample(stages.db, summarySet)]).toEqual([25, initialSample]);
});

test("no setting shows Zod's default message for an invalid value", () => {
  const fields = [CohortRules, SummarizeOptions, TrainOptions].flatMap(({ shape }) => Object.values<z.ZodType>(shape));
  const errorMessages = fields.flatMap((field) =>
    [-1, 0, 0.5, 1e9, "", "x", [], {}].map((value) => getValidationError(field, value)),
  );
  expect(errorMessages.filter((message) => /expected|invalid|received|[<>]/i.test(message ?? ""))).toEqual([]);
  expect([0, 1.5, 101].map((seeds) => getValidationError(TrainOptions.shape.seeds, seeds))).toEqual([
    "Must be at least 1; got 0.",
    "Must be a whole number.",
    "Must be at most 100; got 101.",
  ]);
});

test("a message that the window can show has its flags in parentheses, which the window strips", () => {
  const commandLineOnlyPath = /^main\/(cli|api\/hosts|summarize\/server)\//;
  const lines = globSync("main/**/*.ts", { cwd: PROJECT_ROOT })
    .filter((file) => !commandLineOnlyPath.test(file.replaceAll("\\", "/")))
    .flatMap((file) => readFileSync(join(PROJECT_ROOT, file), "utf8").split("\n"))
    .filter((line) => !/^\s*(\/\/|\/?\*)/.test(line));
  expect(lines.filter((line) => / --[a-z]/.test(stripFlagHints(line).replaceAll(/`triptych [^`]*`/g, "")))).toEqual([]);
});
