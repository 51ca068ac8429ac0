// The table removed. It identifies removed patients only by HMACs of their IDs, from which no ID can be read back.
import { createHmac, randomBytes } from "node:crypto";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { removalKeySerializer } from "../ingest-serializers.ts";

/** These names are hashed. "unpadded" is a patient ID without its leading zeros, as Excel would save it. */
const REMOVED_ID_KINDS = ["patient", "unpadded", "encounter", "note"] as const;
export type RemovedIdKind = (typeof REMOVED_ID_KINDS)[number];

/** Returns the ID of the removal that covers `id`, if any. */
export type RemovalLookup = (kind: RemovedIdKind, id: string) => number | undefined;

const HMAC_KEY_BYTES = 32;
const hmacKeySetting = defineSetting("removal key", removalKeySerializer);

const hasLetterCase = (id: string) => id.toLowerCase() !== id.toUpperCase();
/** Each ID is also hashed in lower case, under a kind with this prefix. */
const FOLDED_PREFIX = "folded ";

function hashId(hmacKey: string, kind: string, id: string): string {
  return createHmac("sha256", hmacKey).update(`${kind} ${id}`).digest("base64");
}

/** Records the removal of one patient, so that later imports skip these IDs. With `existingRemovalId`, adds them to that removal. */
export function insertRemoval(
  db: Database,
  idsByKind: Partial<Record<RemovedIdKind, Iterable<string>>>,
  existingRemovalId?: number,
): void {
  const hmacKey = hmacKeySetting.read(db) ?? randomBytes(HMAC_KEY_BYTES).toString("hex");
  hmacKeySetting.write(db, hmacKey);
  const removalId =
    existingRemovalId ?? db.prepare<[], number>("SELECT coalesce(max(removal), 0) + 1 FROM removed").pluck().get();
  const insert = db.prepare("REPLACE INTO removed (digest, removal) VALUES (:hash, :removalId)");
  for (const kind of REMOVED_ID_KINDS) {
    for (const id of idsByKind[kind] ?? []) {
      insert.run({ hash: hashId(hmacKey, kind, id), removalId });
      if (hasLetterCase(id)) insert.run({ hash: hashId(hmacKey, FOLDED_PREFIX + kind, id.toLowerCase()), removalId });
    }
  }
}

/** Counts the patients whom an import would skip. */
export function countRemovedPatients(db: Database): number {
  return (
    db.prepare<[], number>("SELECT count(DISTINCT removal) FROM removed WHERE let_in_by IS NULL").pluck().get() ?? 0
  );
}

/** Returns undefined if no removal is in effect. An ID matches in any letter case, unless the study has a stay under that very ID. */
export function createRemovalLookup(db: Database): RemovalLookup | undefined {
  const select = db.prepare<[], [hash: string, removalId: number]>(
    "SELECT digest, removal FROM removed WHERE let_in_by IS NULL",
  );
  const removalIds = new Map(select.raw().all());
  if (removalIds.size === 0) return undefined;
  // `insertRemoval` writes the key before the first row.
  const hmacKey = hmacKeySetting.read(db)!;
  const findExact = (kind: string, id: string) => removalIds.get(hashId(hmacKey, kind, id));
  const selectStay = db.prepare(
    `SELECT 1 FROM stay WHERE encounter_id = :id AND :kind = 'encounter'
     UNION ALL SELECT 1 FROM stay WHERE patient_id = :id COLLATE NOCASE AND patient_id = :id`,
  );
  return (kind, id) => {
    const exactMatch = findExact(kind, id);
    if (exactMatch !== undefined || !hasLetterCase(id)) return exactMatch;
    // Removals of study format 7 have no folded hashes.
    const match =
      findExact(FOLDED_PREFIX + kind, id.toLowerCase()) ??
      findExact(kind, id.toUpperCase()) ??
      findExact(kind, id.toLowerCase());
    return match !== undefined && selectStay.get({ kind, id }) ? undefined : match;
  };
}

/** Stops skipping these patients, because import `importNumber` has imported them again. */
export function liftRemovals(db: Database, removalIds: Iterable<number>, importNumber: number): void {
  const update = db.prepare("UPDATE removed SET let_in_by = :importNumber WHERE removal = :removalId");
  for (const removalId of removalIds) update.run({ importNumber, removalId });
}

/** Reverts `liftRemovals` when import `importNumber` is undone. */
export function reinstateRemovals(db: Database, importNumber: number): void {
  db.prepare("UPDATE removed SET let_in_by = NULL WHERE let_in_by = :importNumber").run({ importNumber });
}
