// The model registry: the tables frozen and frozen_file.
import type { PatientRecordIds } from "../../classify/dataset-repository.ts";
import { UserError } from "../../lib/errors.ts";
import { formatList } from "../../lib/format.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { type FrozenModel, listWeightFiles } from "./frozen-model.ts";
import { linkOrigins, listModelIdsTrainedOn } from "./origin-repository.ts";
import { frozenModelSerializer, summarizerPathsSerializer } from "./registry-serializers.ts";

export {
  createTrainingPatientLookup,
  listSeenNotes,
  type SeenNote,
  toPatientParameters,
  type TrainingPatientLookup,
} from "./origin-repository.ts";

/** A frozen model's metadata. */
export interface RegistryEntry {
  id: number;
  name: string;
  /** The date of freezing, as YYYY-MM-DD. */
  date: string;
  uuid: string;
  /** Whether the model came from a model file. */
  isReceived: boolean;
  /** Whether scoring uses this model by default. At most one model is active. */
  isActive: boolean;
}

export interface FrozenModelVariants {
  /** The model that scores in this study. */
  local: FrozenModel;
  /** The model that is sent to other sites, without rare words. */
  exported: FrozenModel;
}

/** Maps the checksum of each frozen model's summarizer to its path at the time of freezing. The study may use another by now. */
export const summarizerPathsSetting = defineSetting("summarizer paths", summarizerPathsSerializer);

const VARIANT_COLUMNS = { local: "value", exported: "outbound" } satisfies Record<keyof FrozenModelVariants, string>;

/** Returns the entries in the order of registration. */
export function listRegistryEntries(db: Database): RegistryEntry[] {
  return db
    .prepare<[], { id: number; name: string; date: string; uuid: string; received: number; serving: number }>(
      "SELECT id, name, value ->> 'date' AS date, value ->> 'mark' AS uuid, received, serving FROM frozen ORDER BY id",
    )
    .all()
    .map(({ received, serving, ...entry }) => ({ ...entry, isReceived: received === 1, isActive: serving === 1 }));
}

export function findActiveEntry(db: Database): RegistryEntry | undefined {
  return listRegistryEntries(db).find(({ isActive }) => isActive);
}

function normalizeName(name: string): string {
  return name.trim().normalize("NFC").toLowerCase();
}

/** Names are compared without regard to case. */
export function findRegistryEntry(db: Database, name: string): RegistryEntry | undefined {
  return listRegistryEntries(db).find((entry) => normalizeName(entry.name) === normalizeName(name));
}

export function getRegistryEntry(db: Database, name: string): RegistryEntry {
  const entry = findRegistryEntry(db, name);
  if (entry) return entry;
  const knownNames = listRegistryEntries(db).map((knownEntry) => knownEntry.name);
  const hint = knownNames.length > 0 ? `The study has ${formatList(knownNames)}.` : "Freeze or receive one first.";
  throw new UserError("not_found", `There is no frozen model named ${name}. ${hint}`);
}

export function requireUnusedName(db: Database, name: string): void {
  const entry = findRegistryEntry(db, name);
  if (!entry) return;
  throw new UserError(
    "already_exists",
    `There is already a frozen model named ${entry.name}, and frozen models cannot be overwritten. Choose another name.`,
  );
}

export function readFrozenModel(
  db: Database,
  { id }: RegistryEntry,
  variant: keyof FrozenModelVariants = "local",
): FrozenModel {
  const json = db
    .prepare<{ id: number }, string>(`SELECT ${VARIANT_COLUMNS[variant]} FROM frozen WHERE id = :id`)
    .pluck()
    .get({ id })!;
  return frozenModelSerializer.deserialize(JSON.parse(json));
}

/** Registers an inactive model. Those of its origins that were in this study must have been inserted. */
export function insertFrozenModel(
  db: Database,
  { local, exported }: FrozenModelVariants,
  { isReceived = false } = {},
): RegistryEntry {
  const insertModel = db.prepare(
    "INSERT INTO frozen (name, received, value, outbound) VALUES (:name, :isReceived, :local, :exported)",
  );
  const insertFile = db.prepare("INSERT OR IGNORE INTO frozen_file (frozen_id, file) VALUES (:id, :fileName)");
  return db.transaction(() => {
    const { lastInsertRowid: id } = insertModel.run({
      name: local.name,
      isReceived: Number(isReceived),
      local: JSON.stringify(frozenModelSerializer.serialize(local)),
      exported: JSON.stringify(frozenModelSerializer.serialize(exported)),
    });
    for (const fileName of [local, exported].flatMap(listWeightFiles)) insertFile.run({ id, fileName });
    linkOrigins(db, Number(id), local.origins);
    return getRegistryEntry(db, local.name);
  })();
}

export function setActiveModel(db: Database, { id }: RegistryEntry): void {
  db.transaction(() => {
    db.exec("UPDATE frozen SET serving = 0 WHERE serving");
    db.prepare("UPDATE frozen SET serving = 1 WHERE id = :id").run({ id });
  })();
}

/** Leaves the model's weight files: call `deleteUnreferencedFiles` after the commit. */
export function deleteFrozenModel(db: Database, { id }: RegistryEntry): void {
  db.prepare("DELETE FROM frozen WHERE id = :id").run({ id });
}

/** Returns the models that were trained or recalibrated on any of these patients or notes, at any step of their history. */
export function listEntriesTrainedOn(db: Database, recordIds: PatientRecordIds): RegistryEntry[] {
  const modelIds = listModelIdsTrainedOn(db, recordIds);
  return listRegistryEntries(db).filter(({ id }) => modelIds.includes(id));
}
