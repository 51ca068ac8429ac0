import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { addModel } from "../../main/models/add-model.ts";
import { writeChecksums } from "../../main/models/checksum.ts";
import { inspectEncoder } from "../../main/models/encoder-directory.ts";
import { readPretrainedWeights } from "../../main/models/encoders/weights.ts";
import { getLibraryDirectory, listLibraryModels } from "../../main/models/library.ts";
import { verifyModel } from "../../main/models/verify-model.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { getEncoderFixturePath } from "../support/parity.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 90868376\n`;
const removeLastBytes = (path: string, byteCount: number) => truncateSync(path, statSync(path).size - byteCount);
const addToLibrary = (path: string) => addModel(path, new ProgressReporter());

function copyEncoderFixture(name: string): string {
  const directory = join(createTempDirectory(), name);
  cpSync(getEncoderFixturePath(name), directory, { recursive: true });
  return directory;
}

function editFile(path: string, edit: (text: string) => string): void {
  writeFileSync(path, edit(readFileSync(path, "utf8")));
}

function keepFirstLines(path: string, lineCount: number): void {
  editFile(path, (text) => `${text.split("\n").slice(0, lineCount).join("\n")}\n`);
}

function editConfig(directory: string, overrides: object): void {
  editFile(join(directory, "config.json"), (text) => JSON.stringify({ ...(JSON.parse(text) as object), ...overrides }));
}

function copyFromFixture(name: string, file: string, directory: string): void {
  cpSync(join(getEncoderFixturePath(name), file), join(directory, file));
}

test.for<[string, () => string | Promise<string>, (path: string) => void, RegExp]>([
  [
    "truncated safetensors",
    createTinyEncoder,
    (path) => removeLastBytes(join(path, "model.safetensors"), 4),
    /damaged/,
  ],
  [
    "a truncated legacy checkpoint",
    () => copyEncoderFixture("bert"),
    (path) => removeLastBytes(join(path, "pytorch_model.bin"), 40),
    /damaged/,
  ],
  [
    "a truncated zip checkpoint",
    () => copyEncoderFixture("roberta"),
    (path) => removeLastBytes(join(path, "pytorch_model.bin"), 40),
    /damaged/,
  ],
  [
    "an LFS pointer for weights",
    createTinyEncoder,
    (path) => writeFileSync(join(path, "model.safetensors"), LFS_POINTER),
    /Git LFS/,
  ],
  [
    "an LFS pointer for a vocabulary",
    createTinyEncoder,
    (path) => writeFileSync(join(path, "vocab.txt"), LFS_POINTER),
    /Git LFS/,
  ],
  ["no tokenizer", () => copyEncoderFixture("roberta"), (path) => rmSync(join(path, "merges.txt")), /no tokenizer/],
  [
    "a truncated tokenizer",
    () => copyEncoderFixture("roberta"),
    (path) => removeLastBytes(join(path, "vocab.json"), 9),
    /not valid JSON/,
  ],
  ["an empty vocab.txt", createTinyEncoder, (path) => truncateSync(join(path, "vocab.txt")), /it has 0 tokens/],
  [
    "a truncated vocab.txt",
    () => copyEncoderFixture("bert"),
    (path) => keepFirstLines(join(path, "vocab.txt"), 89),
    /vocab.txt is damaged.* it has 89 tokens, and config.json has a vocab_size of 90/,
  ],
  [
    "a truncated vocab.txt beside tokenizer.json",
    () => copyEncoderFixture("modernbert"),
    (path) => writeFileSync(join(path, "vocab.txt"), "[CLS]\n[SEP]\n"),
    /vocab.txt is damaged.* it has 2 tokens, and tokenizer.json has 290/,
  ],
  [
    "a vocabulary without its special tokens",
    createTinyEncoder,
    (path) => editFile(join(path, "vocab.txt"), (text) => text.replace("[CLS]", "cls")),
    /neither \[CLS\]/,
  ],
  [
    "merges.txt without its last line",
    () => copyEncoderFixture("roberta"),
    (path) => editFile(join(path, "merges.txt"), (text) => text.replace(/.+\n$/, "")),
    /merges.txt is damaged.* no merge for 1 token/,
  ],
  [
    "merges.txt that ends within a line",
    () => copyEncoderFixture("roberta"),
    (path) => editFile(join(path, "merges.txt"), (text) => text.replace(/ .+\n$/, "")),
    /merges.txt is damaged.* merge \d+ does not join/,
  ],
  [
    "another model's tokenizer",
    () => copyEncoderFixture("roberta"),
    (path) => copyFromFixture("modernbert", "tokenizer.json", path),
    /tokenizer.json is damaged, or is another model's/,
  ],
  [
    "another model's weights",
    createTinyEncoder,
    (path) => copyFromFixture("megatron-bert", "model.safetensors", path),
    /word_embeddings.weight has shape \[90, 16\], expected \[26, 16\]/,
  ],
  [
    "the weights of a deeper model",
    createTinyEncoder,
    (path) => editConfig(path, { num_hidden_layers: 1 }),
    /encoder.layer.1.* is beyond its 1 layer/,
  ],
  [
    "a weight that is NaN",
    () => copyEncoderFixture("modernbert-biased"),
    (path) => {
      const bytes = readFileSync(join(path, "model.safetensors"));
      writeFileSync(join(path, "model.safetensors"), bytes.fill(0xff, bytes.length - 4));
    },
    /is not finite/,
  ],
  [
    "a missing shard",
    () => copyEncoderFixture("modernbert"),
    (path) => rmSync(join(path, "model-00002-of-00002.safetensors")),
    /model-00002-of-00002.safetensors is missing/,
  ],
  [
    "a head count that does not divide the hidden size",
    createTinyEncoder,
    (path) => editConfig(path, { num_attention_heads: 3 }),
    /multiple of num_attention_heads/,
  ],
  ["a GGUF without its last byte", createTinyLanguageModel, (path) => removeLastBytes(path, 1), /is truncated/],
  [
    "a GGUF with a truncated header",
    createTinyLanguageModel,
    (path) => truncateSync(path, 2000),
    /is truncated|no readable GGUF header/,
  ],
  ["an LFS pointer for a GGUF", createTinyLanguageModel, (path) => writeFileSync(path, LFS_POINTER), /Git LFS/],
])(
  "a model with an invalid structure is rejected, although it matches its checksum: %s",
  async ([, createModel, damageModel, expectedError]) => {
    const path = await createModel();
    expect(await verifyModel(path)).toMatch(/^\w{16,}/);
    damageModel(path);
    await writeChecksums(path);
    await expect(verifyModel(path)).rejects.toThrow(expectedError);
    await expect(addToLibrary(path)).rejects.toThrow(expectedError);
    expect(await listLibraryModels()).toEqual([]);
  },
);

test("an embedding table that is padded beyond its vocabulary is accepted", async () => {
  const path = copyEncoderFixture("modernbert");
  editFile(join(path, "tokenizer.json"), (text) => text.replace(/,\{"id":295,[^}]*\}/, ""));
  expect(readFileSync(join(path, "tokenizer.json"), "utf8")).not.toContain('"id":295');
  expect(await verifyModel(path)).toMatch(/^\w{16,}/);
});

test("a sharded encoder is added with all of its shards, each under the checksum", async ({ skip }) => {
  const sourcePath = requireSharedPath(skip, "cases/models/sharded-encoder");
  await addToLibrary(sourcePath);
  const path = join(getLibraryDirectory(), "sharded-encoder");
  expect(readdirSync(path)).toEqual(readdirSync(sourcePath));
  expect((await readPretrainedWeights(await inspectEncoder(path))).size).toBe(37);
  const shardPath = join(path, "model-00002-of-00002.safetensors");
  const bytes = readFileSync(shardPath);
  writeFileSync(shardPath, bytes.fill(0, bytes.length - 4000));
  await expect(verifyModel(path)).rejects.toThrow(/00002-of-00002.safetensors does not match its checksum/);
});

test("a trailing slash on a directory's path does not skip its checksum", async () => {
  const path = createTinyEncoder();
  await writeChecksums(path);
  writeFileSync(join(path, "vocab.txt"), `${readFileSync(join(path, "vocab.txt"), "utf8")}\nmore`);
  await expect(addToLibrary(`${path}/`)).rejects.toThrow(/does not match its checksum/);
});

test("a split GGUF is added from any shard, runs, and is verified and removed with all shards", async () => {
  const firstShard = await createTinyLanguageModel({ isSharded: true });
  const secondShard = firstShard.replace("00001-of", "00002-of");
  renameSync(secondShard, `${secondShard}.moved`);
  await expect(addToLibrary(firstShard)).rejects.toThrow(/Put tiny-00002-of-00002.gguf in the same folder/);
  cpSync(firstShard, join(dirname(firstShard), "renamed.gguf"));
  await expect(addToLibrary(join(dirname(firstShard), "renamed.gguf"))).rejects.toThrow(/one of 2 files/);
  renameSync(`${secondShard}.moved`, secondShard);

  await addToLibrary(secondShard);
  expect(await addToLibrary(firstShard)).toMatchObject({ status: "duplicate" });
  const [model, ...otherModels] = await listLibraryModels();
  expect([model!.bytes, otherModels]).toEqual([statSync(firstShard).size + statSync(secondShard).size, []]);
  {
    await using languageModel = await loadLanguageModel(model!.path);
    expect(languageModel.maxSequenceLength).toBe(4096);
  }
  const secondShardCopy = model!.path.replace("00001-of", "00002-of");
  writeFileSync(secondShardCopy, readFileSync(secondShardCopy).fill(7, statSync(secondShardCopy).size - 4));
  await expect(verifyModel(model!.path)).rejects.toThrow(/00002.gguf does not match its checksum/);
  await createLocalApi(new Engine()).models.remove(model!.path);
  expect([readdirSync(getLibraryDirectory()), existsSync(secondShard)]).toEqual([[], true]);
});
