import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { definePlainSerializer } from "../../main/lib/serializer.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { createEmptyStudy } from "../support/temp-files.ts";

test("a file fails verification if any byte is modified, removed or appended", () => {
  const study = createEmptyStudy();
  const store = new EncryptedFileStore(study);
  const path = join(study.directory, "weights/a");
  store.write("a", { values: 1, arrays: new Map([["w", Float32Array.of(1)]]) });
  const original = readFileSync(path);
  const corruptions = [...original].flatMap((byte, offset) => [
    original.with(offset, byte ^ 128),
    original.subarray(0, offset),
  ]);
  const accepted = [original, ...corruptions, Buffer.concat([original, Buffer.of(0)])].filter((bytes) => {
    writeFileSync(path, bytes);
    return store.verifyIntegrity("a");
  });
  expect(accepted).toEqual([original]);
  expect(store.verifyIntegrity("missing")).toBe(false);
});

test("readValue returns undefined for a missing file, and throws on damage or a schema mismatch", () => {
  const study = createEmptyStudy();
  const store = new EncryptedFileStore(study, ".");
  const serializer = definePlainSerializer("counter", z.int());
  expect(store.readValue("a", serializer)).toBeUndefined();
  store.write("a", { values: 7, arrays: new Map() });
  expect(store.readValue("a", serializer)).toBe(7);
  store.write("a", { values: "7", arrays: new Map() });
  expect(() => store.readValue("a", serializer)).toThrow(/counter does not match its format/);
  writeFileSync(join(study.directory, "a"), "damaged");
  expect(() => store.readValue("a", serializer)).toThrow(/is damaged/);
});
