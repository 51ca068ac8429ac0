import type { Database } from "better-sqlite3";
import type { Serializer } from "../lib/serializer.ts";

/** A small JSON value in the study's `setting` table. */
export interface Setting<T> {
  /** Returns undefined if the setting is absent. Throws if the stored value fails its schema. */
  read(db: Database): T | undefined;
  write(db: Database, value: T): void;
  remove(db: Database): void;
}

/** `key` is stored, so it must never change. */
export function defineSetting<T>(key: string, serializer: Serializer<T>): Setting<T> {
  return {
    read(db) {
      const select = db.prepare<{ key: string }, string>("SELECT value FROM setting WHERE key = :key").pluck();
      const json = select.get({ key });
      return json === undefined ? undefined : serializer.deserialize(JSON.parse(json));
    },
    write(db, value) {
      const json = JSON.stringify(serializer.serialize(value));
      db.prepare("REPLACE INTO setting (key, value) VALUES (:key, :json)").run({ key, json });
    },
    remove(db) {
      db.prepare("DELETE FROM setting WHERE key = :key").run({ key });
    },
  };
}
