import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { verifyAuditLog } from "../../main/storage/audit-verification.ts";
import { appendAuditEntry } from "../../main/storage/audit.ts";
import { queryCount, verifyDatabaseIntegrity } from "../../main/storage/database.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { createKeyFile, readKeyFile, writeKeyFile } from "../../main/storage/key-file.ts";
import { type KeyRotationRequest, recoverKeyRotation, rotateStudyKey } from "../../main/storage/key-rotation.ts";
import { planPassphraseChange } from "../../main/storage/secrets.ts";
import { Study } from "../../main/storage/study.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";

const hooks = vi.hoisted(() => {
  // The setup file has already loaded the unmocked modules.
  vi.resetModules();
  return { beforeFileOperation: () => {} };
});
vi.mock(import("../../main/lib/file-system.ts"), async (importOriginal) => {
  const original = await importOriginal();
  const withHook =
    <Args extends unknown[]>(operation: (...args: Args) => void) =>
    (...args: Args) => {
      hooks.beforeFileOperation();
      operation(...args);
    };
  return {
    ...original,
    renameWithRetry: withHook(original.renameWithRetry),
    removeWithRetry: withHook(original.removeWithRetry),
    writeFileAtomic: withHook(original.writeFileAtomic),
    syncToDisk: withHook(original.syncToDisk),
  };
});

const FILE_CONTENT = { values: ["zebra"], arrays: new Map([["w", Float32Array.of(1, 2)]]), isFloat16: false };

/** Returns a closed study, and a request to change its passphrase. */
async function prepareRotation() {
  const { study } = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(20) });
  writeKeyFile(study.directory, createKeyFile(study.key, "old"));
  for (const name of ["a", "b"]) new EncryptedFileStore(study).write(name, FILE_CONTENT);
  new EncryptedFileStore(study, ".").write("plan", FILE_CONTENT);
  appendAuditEntry(study, "view", "note 1");
  const request: KeyRotationRequest = {
    directory: study.directory,
    currentKeyHex: study.key.toString("hex"),
    plan: planPassphraseChange(study, "old", "new")!,
    auditDetail: "Changed.",
  };
  study[Symbol.dispose]();
  return { study, request };
}

test("a kill before any step of a key rotation leaves the complete study under the old key or the new one", async () => {
  const { study, request } = await prepareRotation();
  const newKey = Buffer.from(request.plan.newKeyHex, "hex");
  // Each snapshot is what a kill at that moment would leave.
  const snapshots: string[] = [];
  hooks.beforeFileOperation = () => {
    const snapshot = createTempDirectory();
    cpSync(study.directory, snapshot, { recursive: true });
    snapshots.push(snapshot);
  };
  rotateStudyKey(request);
  hooks.beforeFileOperation = () => {};

  const rotationStates = [...snapshots, study.directory].map((directory) => {
    recoverKeyRotation(directory);
    const isRotated = readKeyFile(directory).keyId === request.plan.newKeyFile.keyId;
    using recovered = new Study(directory, isRotated ? newKey : study.key);
    expect(verifyDatabaseIntegrity(recovered.db)).toBe(true);
    expect(queryCount(recovered.db, "SELECT count(*) FROM note")).toBe(20);
    expect(verifyAuditLog(recovered).isIntact).toBe(true);
    for (const name of ["a", "b"]) expect(new EncryptedFileStore(recovered).read(name)).toEqual(FILE_CONTENT);
    expect(new EncryptedFileStore(recovered, ".").read("plan")).toEqual(FILE_CONTENT);
    const auditDetails = [...exportTable(recovered.db, "audit").rows].map(({ detail }) => detail);
    expect(auditDetails).toEqual(isRotated ? ["note 1", "Changed."] : ["note 1"]);
    expect(readdirSync(directory).filter((name) => name.startsWith("rekeyed"))).toEqual([]);
    return isRotated;
  });
  // There is exactly one commit point, with many steps on each side of it.
  expect(rotationStates.map(Number).join("")).toMatch(/^0{8,}1{8,}$/);

  expect(() => new Study(study.directory, study.key)).toThrow(/has just changed the passphrase/);
  expect(new EncryptedFileStore(study).verifyIntegrity("a")).toBe(false);
  expect(new EncryptedFileStore(study, ".").verifyIntegrity("plan")).toBe(false);
});

test("a key rotation fails while the study is open elsewhere, and drops damaged weight files", async () => {
  const { study, request } = await prepareRotation();
  {
    using _otherConnection = new Study(study.directory, study.key);
    expect(() => rotateStudyKey(request)).toThrow(/in use by another Triptych/);
  }
  writeFileSync(join(study.directory, "weights/a"), "damaged");
  expect(rotateStudyKey(request)).toEqual({ droppedFileCount: 1 });
  expect(() => rotateStudyKey(request)).toThrow(/just changed/);
});
