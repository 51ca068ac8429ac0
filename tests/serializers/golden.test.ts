// Each serializer has a golden file for each of its versions: fixtures/golden/NAME.vN.json, a list of stored values.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineSerializer, type Serializer } from "../../main/lib/serializer.ts";

const modules = import.meta.glob<Record<string, unknown>>("../../main/**/*-serializers.ts", { eager: true });
const serializers = Object.values(modules)
  .flatMap((module) => Object.values(module))
  .filter((member): member is Serializer<unknown> => Object.hasOwn(Object(member) as object, "deserialize"));

function readGoldenValues(name: string, version: number): unknown[] {
  const path = join(import.meta.dirname, "../fixtures/golden", `${name.replaceAll(" ", "-")}.v${version}.json`);
  return z
    .array(z.unknown())
    .min(1)
    .parse(JSON.parse(readFileSync(path, "utf8")));
}

test("serializer names are unique", () => {
  expect(new Set(serializers.map(({ name }) => name)).size).toBe(serializers.length);
});

test.for(serializers)("$name writes its golden file as it reads it, with the same key order", (serializer) => {
  const storedValues = readGoldenValues(serializer.name, serializer.version);
  const roundTripped = storedValues.map((stored) => serializer.serialize(serializer.deserialize(stored)));
  expect(JSON.stringify(roundTripped, null, 1)).toBe(JSON.stringify(storedValues, null, 1));
});

test.for(serializers.filter(({ version }) => version > 1))("$name upgrades each earlier version", (serializer) => {
  for (let version = 1; version < serializer.version; version++) {
    for (const stored of readGoldenValues(serializer.name, version)) {
      const value = serializer.deserialize(stored);
      expect(serializer.deserialize(serializer.serialize(value))).toEqual(value);
    }
  }
});

const counterSerializer = defineSerializer({
  name: "counter",
  schema: z.object({ formatVersion: z.literal(2), count: z.int() }),
  serialize: ({ noteCount }: { noteCount: number }) => ({ formatVersion: 2 as const, count: noteCount }),
  deserialize: ({ count }) => ({ noteCount: count }),
  upgrades: [(count) => ({ formatVersion: 2, count })],
});

test("an older version is upgraded, and a newer or malformed one is an error", () => {
  expect(counterSerializer.deserialize(7)).toEqual({ noteCount: 7 });
  expect(() => counterSerializer.deserialize({ formatVersion: 3 })).toThrow(/version 3.*up to 2/);
  expect(() => counterSerializer.deserialize({ formatVersion: 2, count: "7" })).toThrow(/counter.*"count"/);
});
