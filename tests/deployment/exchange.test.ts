import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { mean } from "simple-statistics";
import { expect, test, vi } from "vitest";
import { openModelFile, writeModelFile } from "../../main/deployment/exchange/model-file.ts";
import { readExportedModel } from "../../main/deployment/exchange/send.ts";
import { roundModelState } from "../../main/deployment/exchange/state-rounding.ts";
import { listVocabulary } from "../../main/deployment/exchange/vocabulary.ts";
import {
  getRegistryEntry,
  listRegistryEntries,
  readFrozenModel,
} from "../../main/deployment/registry/frozen-model-repository.ts";
import { listWeightFiles } from "../../main/deployment/registry/frozen-model.ts";
import { frozenModelSerializer } from "../../main/deployment/registry/registry-serializers.ts";
import { buildModelCard } from "../../main/report/deployment/model-card.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { decodeRecords, EncryptedFileStore, type FileContent } from "../../main/storage/encrypted-file-store.ts";
import { MODEL_PASSPHRASE, runFreeze, runReceive, runScore, runSend } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { FILLER_WORDS, generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

// scrypt would take a third of a second each time that a model file is written or opened.
vi.mock(import("../../main/storage/key-file.ts"), async (importOriginal) => ({
  ...(await importOriginal()),
  deriveKeyFromPassphrase: (passphrase, salt) => createHash("sha256").update(passphrase).update(salt).digest(),
}));

const CHECKSUM_BYTES = 32;

function readModel({ db }: StageRunner, name: string) {
  return readFrozenModel(db, getRegistryEntry(db, name));
}

function decryptRecords(path: string): Buffer[] {
  using file = openModelFile(path, MODEL_PASSPHRASE);
  return [...Iterator.from(file.records)];
}

test("an ensemble, an encoder and an SVM give the same risks in the receiving study", async () => {
  const sender = await StageRunner.createWithImport(simulateHospitals({ East: 400, West: 200 }).files);
  await sender.summarize();
  const options = { inputs: ["full", "soft_vote"], seeds: 1, epochs: 1, learningRate: 3e-3 };
  await sender.train({ classifiers: ["svm", "history", "joint", "combined", createTinyEncoder()], ...options });
  const receiver = await StageRunner.createWithImport(simulateHospitals({ Hill: 50 }, { seed: 1 }).files);
  const batchFiles = simulateHospitals({ Elsewhere: 20, West: 1 }, { seed: 2 }).files;
  // The sender has earlier stays of the patients at West, so only the other site's risks are comparable.
  const filterNewSite = (risks: Map<unknown, unknown>) => [...risks].filter(([id]) => String(id).includes("Elsewhere"));
  for (const model of ["combined", "tiny-bert", "svm"]) {
    await runFreeze(sender, model, { model });
    await runReceive(receiver, await runSend(sender, model));
    const senderScores = await runScore(sender, batchFiles, { frozen: model });
    const receiverScores = await runScore(receiver, batchFiles, { frozen: model });
    // The unknown site is imputed with the site term's mean, which the file has to two decimals.
    for (const [noteId, risk] of filterNewSite(senderScores.risks))
      expect(receiverScores.risks.get(noteId)).toBeCloseTo(Number(risk), model === "combined" ? 2 : 10);
    // One stay of the batch has no note.
    const rankedRows = receiverScores.rows.filter(({ risk }) => risk !== null);
    expect(new Set(rankedRows.map((row) => row.model))).toEqual(new Set([model, "fallback"]));
    const cardText = JSON.stringify(buildModelCard(readModel(receiver, model)));
    expect(cardText.includes("may have memorized text")).toBe(model === "tiny-bert");
  }
  expect(listRegistryEntries(receiver.db).map(({ isActive }) => isActive)).toEqual([true, false, false]);
});

test("a model file has no rare word or id, and its model card describes the pruned model", async () => {
  // 10 training patients share a name, in two notes each. 11 share a ward.
  const notes = generateLabelledNotes(400, { signal: 0.7 }).flatMap((baseNote, index) => {
    const canaryWords = [
      index < 12 && "Quillfeather",
      index < 13 && "Larkward",
      `mrn${77000 + index}`,
      `rare${index % 90}x`,
    ].filter(Boolean);
    const split = index % 5 === 4 ? "test" : "train";
    const note = { ...baseNote, split, text: `${canaryWords.join(" ")} ${baseNote.text}` };
    return index < 12 ? [note, { ...note, note_id: `${note.note_id}-b`, text: `${note.text} again` }] : [note];
  });
  const sender = await StageRunner.createWithImport({ "notes.csv": notes });
  await sender.train({ classifiers: ["svm", "logistic", "joint"] });
  const receiver = new StageRunner();
  const testNotes = notes.filter(({ split }) => split === "test");
  const testLabels = testNotes.map(({ label }) => label);
  for (const model of ["svm", "logistic", "joint"]) {
    await runFreeze(sender, model, { model });
    const path = await runSend(sender, model);
    const plaintext = Buffer.concat(decryptRecords(path)).toString("latin1");
    expect(plaintext).not.toMatch(/quillfeather|mrn7|rare\d|East-[pn]\d/i);
    expect(readFileSync(path, "latin1")).not.toContain("relapse");
    const vocabulary = listVocabulary(sender.study, readExportedModel(sender.study, model));
    expect(vocabulary).toEqual(expect.arrayContaining(model === "joint" ? ["relapse"] : ["relapse", "larkward"]));

    await runReceive(receiver, path);
    const { risks } = await runScore(receiver, { "notes.csv": testNotes }, { frozen: model });
    const testRisks = testNotes.map(({ note_id }) => Number(risks.get(note_id)));
    const { auroc, expected } = readModel(receiver, model).testResults.overall;
    expect(auroc.mean).toBeCloseTo(computeAuroc(testRisks, testLabels)!, 8);
    expect(expected.mean).toBeCloseTo(mean(testRisks), 8);
    expect(expected.mean).toBeCloseTo(readModel(sender, model).testResults.overall.expected.mean!, 1);
  }
  expect(readModel(receiver, "svm").pruning!.wordCount).toBeGreaterThan(300);
});

test("a received model skips the same boilerplate", async () => {
  const boilerplate = `Notice: ${Array.from({ length: 40 }, (_, index) => FILLER_WORDS[(index * index) % FILLER_WORDS.length]).join(" ")} relapse.`;
  const notes = generateLabelledNotes(200).map((note) => ({
    ...note,
    text: `${note.text}\n\n${boilerplate}`,
  }));
  const sender = await StageRunner.createWithImport({ "notes.csv": notes });
  await sender.buildCohort({ boilerplate: "skip" });
  await sender.train();
  await runFreeze(sender, "spring");
  const receiver = new StageRunner();
  await runReceive(receiver, await runSend(sender, "spring"));
  const text = "stable calm sleep mood.";
  const newNotes = [
    { note_id: "plain", text },
    { note_id: "padded", text: `${text}\n\n${boilerplate}` },
  ];
  const { risks } = await runScore(receiver, { "notes.csv": newNotes });
  expect(risks.get("padded")).toBe(risks.get("plain"));
  expect(JSON.stringify(buildModelCard(readModel(receiver, "spring")))).toContain("It skips the boilerplate");
});

/** Returns those of `candidates` for which `value` is a whole number of stays. */
function findDenominators(value: number, candidates: number[]): number[] {
  return candidates.filter((denominator) => Math.abs(value - Math.round(value * denominator) / denominator) < 1e-6);
}

/**
 * Tries to find a count of 1 to 10 among `stayCount` training stays: those that an indicator's mean leaves out of its
 * denominator, or those whose notes lack a word.
 */
function recoverSmallCounts(states: FileContent[], stayCount: number): string[] {
  const denominators = Array.from({ length: 11 }, (_, missingCount) => stayCount - missingCount);
  const recovered = new Set<string>();
  for (const { values, arrays } of states) {
    const { terms = [], vocabulary = [] } = values as {
      terms?: { field: string; kind: string; centre: number }[];
      vocabulary?: string[];
    };
    for (const { field, centre } of terms.filter(({ kind }) => kind === "flag" || kind === "category")) {
      const [denominator, ...others] = findDenominators(centre, denominators);
      if (denominator && denominator < stayCount && others.length === 0)
        recovered.add(`${stayCount - denominator} without ${field}`);
    }
    for (const [column, idf] of (arrays.get("idf") ?? []).entries()) {
      const absentCount = stayCount - ((1 + stayCount) / Math.exp(idf - 1) - 1);
      const count = Math.round(absentCount);
      if (count >= 1 && count <= 10 && Math.abs(absentCount - count) < 1e-3)
        recovered.add(`${count} without ${vocabulary[column]}`);
    }
  }
  return [...recovered];
}

test("the solver finds small counts in a local model's statistics, and none in its model file", async () => {
  const { stays, notes } = simulateHospitals({ East: 300 });
  const sender = await StageRunner.createWithImport({
    "admissions.csv": stays.map((stay, index) => ({ ...stay, payer: index === 0 ? "Embassy" : stay.payer })),
    "notes.csv": notes.map((note, index) => ({
      ...note,
      split: note.patient_id === "East-p0" ? "train" : "",
      text: index === 0 ? note.text : `${note.text} Signed.`,
    })),
  });
  await sender.train({ classifiers: ["logistic", "history", "joint"] });
  const stayCount = sender.exportRows("cohort").filter(({ split, excluded }) => split !== "test" && !excluded).length;
  const fileStore = new EncryptedFileStore(sender.study);
  const toFallbackState = ({ fallback }: { fallback: { state: unknown } | null }) => ({
    values: fallback!.state,
    arrays: new Map(),
  });
  for (const model of ["logistic", "history", "joint"]) {
    await runFreeze(sender, model, { model });
    const local = readModel(sender, model);
    const localStates = listWeightFiles(local).map((fileName) => fileStore.read(fileName));
    expect(recoverSmallCounts(localStates, stayCount)).toContain(
      model === "logistic" ? "1 without signed" : "1 without payer",
    );
    expect(recoverSmallCounts([toFallbackState(frozenModelSerializer.serialize(local))], stayCount)).toEqual([
      "1 without payer",
    ]);

    const [modelRecord, ...stateRecords] = decryptRecords(await runSend(sender, model));
    const sentState = decodeRecords(stateRecords.values());
    const sentFallback = toFallbackState(JSON.parse(String(modelRecord)) as Parameters<typeof toFallbackState>[0]);
    expect(recoverSmallCounts([sentState, sentFallback], stayCount)).toEqual([]);
    expect(JSON.stringify([sentState.values, sentFallback.values])).not.toMatch(/Embassy|\.\d{4}/);
    expect(roundModelState(sentState, stayCount)).toEqual(sentState);
    const { expected } = readExportedModel(sender.study, model).testResults.overall;
    expect(expected.mean).toBeCloseTo(local.testResults.overall.expected.mean!, 3);
  }
  await expect(runSend(sender, "joint", { passphrase: "x" })).rejects.toThrow("fewer than 8 characters");
});

test("a corrupt, altered or newer model file is rejected with its path, and leaves the study unchanged", async () => {
  const sender = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(200) });
  await sender.train();
  await runFreeze(sender, "spring");
  const path = await runSend(sender, "spring");
  const originalBytes = readFileSync(path);
  const records = decryptRecords(path);
  const receiver = new StageRunner();
  async function expectRejection(expectedMessage: string) {
    const message = await runReceive(receiver, path).then(String, (error: Error) => error.message);
    expect(message).toContain(expectedMessage);
    expect(message).toContain(path);
    expect(listRegistryEntries(receiver.db)).toEqual([]);
    expect(new EncryptedFileStore(receiver.study).listFiles()).toEqual([]);
  }

  const corruptBytes = Buffer.from(originalBytes.with(-40, originalBytes.at(-40)! ^ 1));
  const corruptBody = corruptBytes.subarray(0, -CHECKSUM_BYTES);
  for (const [content, expectedMessage] of [
    [corruptBytes, "checksum does not match"],
    [originalBytes.subarray(0, 500), "truncated"],
    [Buffer.concat([corruptBody, createHash("sha256").update(corruptBody).digest()]), "has been altered"],
    ["note_id,text\n", "is not a Triptych model"],
    [Buffer.from(originalBytes.toString("latin1").replace("format 1", "format 2"), "latin1"), "newer Triptych"],
  ] as const) {
    writeFileSync(path, content);
    await expectRejection(expectedMessage);
  }

  // These files are written with the correct passphrase, so only validation can reject them.
  for (const [original, replacement, expectedMessage] of [
    ['"window":30', '"window":30,"newRule":true', "newer Triptych"],
    ['"family":"svm"', '"family":"constructor"', "newer Triptych"],
    ['"formatVersion":2', '"formatVersion":3', "newer Triptych"],
    ['"input":"full"', '"input":"plain"', "has been altered"],
    ['"name":"spring"', '"name":"spring/autumn"', "has been altered"],
  ] as const) {
    const modelRecord = Buffer.from(String(records[0]).replace(original, replacement));
    rmSync(path);
    await writeModelFile(path, MODEL_PASSPHRASE, records.with(0, modelRecord));
    await expectRejection(expectedMessage);
  }

  writeFileSync(path, originalBytes);
  await expect(runReceive(receiver, path, { passphrase: "wrong" })).rejects.toThrow("passphrase is wrong");
  await runReceive(receiver, path);
  await expect(runReceive(receiver, path)).rejects.toThrow("already has the model spring");
});
