import { appendFileSync, writeFileSync } from "node:fs";
import { beforeEach, expect, test, vi } from "vitest";
import { DOCTOR_CHECKS } from "../../main/maintenance/doctor/checks.ts";
import { getChecksumFilePath } from "../../main/models/checksum.ts";
import { computeFileSha256 } from "../../main/models/sha256.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";
import { SMALL_VOCABULARY, createTinyLanguageModel } from "../support/tiny-models.ts";

vi.mock("../../main/models/sha256.ts", { spy: true });
beforeEach(() => void vi.stubEnv("TRIPTYCH_HOME", createTempDirectory()));

/** Keeps the next hash pending until the returned function resolves it. */
function deferNextHash() {
  const { promise, resolve } = Promise.withResolvers<string>();
  vi.mocked(computeFileSha256).mockReturnValueOnce(promise);
  return resolve;
}

test("a model with a cached checksum loads while it is hashed again", async () => {
  const path = await createTinyLanguageModel();
  const checksum = await computeFileSha256(path);
  await (await loadLanguageModel(path))[Symbol.asyncDispose]();
  const finishHash = deferNextHash();
  await using model = await loadLanguageModel(path);
  expect(model.checksum).toBe(checksum);
  finishHash("0".repeat(64));
  await expect(model.verified).rejects.toThrow(/when it was last used/);
});

test("a model that was replaced gets its new checksum", async () => {
  const path = await createTinyLanguageModel();
  await (await loadLanguageModel(path))[Symbol.asyncDispose]();
  appendFileSync(path, Buffer.alloc(32));
  await using model = await loadLanguageModel(path);
  expect(model.checksum).toBe(await computeFileSha256(path));
});

test("a model that fails its checksum after the first steps stores nothing", async () => {
  const path = await createTinyLanguageModel();
  writeFileSync(getChecksumFilePath(path), await computeFileSha256(path));
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(12) });
  await stages.summarize();
  const expected = [currentSummarySet.read(stages.db), stages.db.prepare("SELECT * FROM summary").all()];
  const finishHash = deferNextHash();
  setTimeout(finishHash, 2000, "0".repeat(64));
  await expect(stages.summarize({ summarizer: path, maxTokens: 2 })).rejects.toThrow(/does not match its checksum/);
  expect([currentSummarySet.read(stages.db), stages.db.prepare("SELECT * FROM summary").all()]).toEqual(expected);
});

test("zero-shot stores no answer of a model that fails its checksum", async () => {
  const { tokens, scores, types } = SMALL_VOCABULARY;
  const vocabulary = { tokens: [...tokens, "▁yes", "▁no"], scores: [...scores, 0, 0], types: [...types, 1, 1] };
  const modelPath = await createTinyLanguageModel({ vocabulary });
  writeFileSync(getChecksumFilePath(modelPath), "0".repeat(64));
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(24) });
  await expect(stages.runJob({ kind: "zero-shot", llm: modelPath })).rejects.toThrow(/does not match its checksum/);
  expect(stages.db.prepare("SELECT * FROM answer").all()).toEqual([]);
});

test("the doctor does not pass a language model that fails its checksum", async () => {
  const path = await createTinyLanguageModel();
  writeFileSync(getChecksumFilePath(path), "0".repeat(64));
  await expect(DOCTOR_CHECKS["language model"](path)).rejects.toThrow(/does not match its checksum/);
});
