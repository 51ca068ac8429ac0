// Staleness. A derived value is stored with a hash of each of its inputs, and is current while those hashes still match.
import type { Database } from "better-sqlite3";
import manifest from "../../package.json" with { type: "json" };
import { hashJson } from "../lib/hash.ts";
import type { Serializer } from "../lib/serializer.ts";
import { defineSetting, type Setting } from "./setting-repository.ts";
import { inputHashesSerializer } from "./storage-serializers.ts";

/** JSON values by name. The names are stored, and identify which input has changed. */
export type NamedInputs<Name extends string = string> = Record<Name, unknown>;

export type InputHashes = Record<string, string>;

export function hashInputs(inputs: NamedInputs): InputHashes {
  return Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, hashJson(value)]));
}

/** Returns the names of the inputs that no longer match `recordedHashes`. With none, the derived value is current. */
export function findChangedInputs<Name extends string>(
  recordedHashes: InputHashes,
  currentInputs: NamedInputs<Name>,
): Name[] {
  const names = Object.keys(currentInputs) as Name[];
  return names.filter((name) => recordedHashes[name] !== hashJson(currentInputs[name]));
}

/** A setting that is stored with the hashes of its inputs. `read` returns it even if it is stale. */
export interface DerivedSetting<T> extends Omit<Setting<T>, "write"> {
  /** Call this before reading the inputs, so that a change during the computation makes the result stale. */
  hashInputs(db: Database): InputHashes;
  write(db: Database, value: T, inputHashes: InputHashes): void;
  getStatus(db: Database): "missing" | "stale" | "current";
  /** Returns undefined if the value is missing or stale. */
  readIfCurrent(db: Database): T | undefined;
}

export function defineDerivedSetting<T>(
  key: string,
  serializer: Serializer<T>,
  getInputs: (db: Database) => NamedInputs,
): DerivedSetting<T> {
  const valueSetting = defineSetting(key, serializer);
  const hashesSetting = defineSetting(`${key} stamp`, inputHashesSerializer);
  const getStatus = (db: Database) => {
    const recordedHashes = hashesSetting.read(db);
    if (!recordedHashes) return "missing";
    return findChangedInputs(recordedHashes, getInputs(db)).length > 0 ? "stale" : "current";
  };
  return {
    getStatus,
    read: (db) => valueSetting.read(db),
    readIfCurrent: (db) => (getStatus(db) === "current" ? valueSetting.read(db) : undefined),
    hashInputs: (db) => hashInputs(getInputs(db)),
    write(db, value, inputHashes) {
      db.transaction(() => {
        valueSetting.write(db, value);
        hashesSetting.write(db, inputHashes);
      }).immediate();
    },
    remove(db) {
      hashesSetting.remove(db);
      valueSetting.remove(db);
    },
  };
}

/** A derived value that is computed on demand. The program's version is one of its inputs, so an upgrade invalidates it. */
export interface CachedSetting<T> {
  /** Returns the current value. It never writes, because a job may hold the database's write lock. */
  get(db: Database): T;
  /**
   * For a job: stores the current value, so that other processes need not compute it. A caller that passes
   * `precomputedValue` must not have changed the inputs since it computed that value.
   */
  persist(db: Database, precomputedValue?: T): void;
}

export function defineCachedSetting<T>(
  key: string,
  serializer: Serializer<T>,
  getInputs: (db: Database) => NamedInputs,
  compute: (db: Database) => T,
): CachedSetting<T> {
  const getVersionedInputs = (db: Database) => ({ ...getInputs(db), program: manifest.version });
  const setting = defineDerivedSetting(key, serializer, getVersionedInputs);
  const memoryCache = new WeakMap<Database, { value: T; inputHashes: InputHashes }>();

  function getCacheEntry(db: Database) {
    const inputs = getVersionedInputs(db);
    const cachedEntry = memoryCache.get(db);
    if (cachedEntry && findChangedInputs(cachedEntry.inputHashes, inputs).length === 0) return cachedEntry;
    const entry = { inputHashes: hashInputs(inputs), value: setting.readIfCurrent(db) ?? compute(db) };
    memoryCache.set(db, entry);
    return entry;
  }

  return {
    get: (db) => getCacheEntry(db).value,
    persist(db, precomputedValue) {
      const { value, inputHashes } =
        precomputedValue === undefined
          ? getCacheEntry(db)
          : { value: precomputedValue, inputHashes: setting.hashInputs(db) };
      setting.write(db, value, inputHashes);
    },
  };
}
