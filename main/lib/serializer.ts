// The boundary between in-memory types and stored JSON. An in-memory type may change freely; a stored format may not.
import { z } from "zod";
import { UserError } from "./errors.ts";

export interface Serializer<Value, Stored = unknown> {
  /** Unique in the project. It names the format in errors, and its golden files. */
  readonly name: string;
  /** The version that `serialize` writes. */
  readonly version: number;
  /** Returns JSON data with its keys in the schema's order, so the result can also be hashed. */
  serialize(value: Value): Stored;
  /** Reads any version up to `version`. Throws a `corrupt_data` error if `stored` fails the schema. */
  deserialize(stored: unknown): Value;
}

export interface SerializerDefinition<Value, Stored> {
  name: string;
  /** The current version's wire schema. It must not be derived from an in-memory type's schema. */
  schema: z.ZodType<Stored>;
  serialize(value: Value): Stored;
  deserialize(stored: Stored): Value;
  /** Entry n converts a stored value of version n + 1 to version n + 2. A released entry is never edited. */
  upgrades?: ((stored: unknown) => unknown)[];
  /** Returns the version of a stored value. By default that is its `formatVersion` field, or 1 without one. */
  readVersion?(stored: unknown): number;
}

const VersionedValue = z.object({ formatVersion: z.int().min(1) });

function readFormatVersion(stored: unknown): number {
  const hasVersion = typeof stored === "object" && stored !== null && "formatVersion" in stored;
  return hasVersion ? VersionedValue.parse(stored).formatVersion : 1;
}

export function defineSerializer<Value, Stored>(
  definition: SerializerDefinition<Value, Stored>,
): Serializer<Value, Stored> {
  const { name, schema, upgrades = [] } = definition;
  const version = upgrades.length + 1;
  return {
    name,
    version,
    serialize: (value) => schema.parse(definition.serialize(value)),
    deserialize(stored) {
      const storedVersion = definition.readVersion?.(stored) ?? readFormatVersion(stored);
      if (storedVersion > version) {
        throw new UserError(
          "unsupported_version",
          `The stored ${name} has format version ${storedVersion}, and this Triptych reads up to ${version}. Use a newer Triptych.`,
        );
      }
      const upgraded = upgrades.slice(storedVersion - 1).reduce((value, upgrade) => upgrade(value), stored);
      const result = schema.safeParse(upgraded);
      if (result.success) return definition.deserialize(result.data);
      // Keys below the first level can be patient data, such as a vocabulary's words.
      const { code, path } = result.error.issues[0]!;
      const location = schema instanceof z.ZodObject && path.length > 0 ? ` in "${String(path[0])}"` : "";
      throw new UserError(
        "corrupt_data",
        `The stored ${name} does not match its format (${code}${location}). Restore it from a backup.`,
      );
    },
  };
}

/** Defines a serializer for a value with no field names to map: a scalar, or a list or record of scalars. */
export function definePlainSerializer<Value>(name: string, schema: z.ZodType<Value>): Serializer<Value, Value> {
  return defineSerializer({ name, schema, serialize: (value: Value) => value, deserialize: (stored) => stored });
}
