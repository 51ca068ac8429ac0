import { randomBytes, scryptSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { encrypt } from "../../main/storage/encryption.ts";
import { decryptStudyKey, readKeyFile, SCRYPT_COST, verifyKeyFile, writeKeyFile } from "../../main/storage/key-file.ts";
import { rotateStudyKey } from "../../main/storage/key-rotation.ts";
import * as locks from "../../main/storage/locks.ts";
import {
  createRecoveryKeyRecord,
  createRecoverySlot,
  generateRecoveryKey,
  normalizeRecoveryKey,
} from "../../main/storage/recovery-slot.ts";
import { confirmRecoveryKey, createPendingRecoveryKey, planPassphraseChange } from "../../main/storage/secrets.ts";
import { keyFileSerializer } from "../../main/storage/storage-serializers.ts";
import { Study } from "../../main/storage/study.ts";
import keyFiles from "../fixtures/golden/key-file.v2.json" with { type: "json" };
import { PASSPHRASE, runCli } from "../support/cli.ts";
import { createEmptyStudy, createTempDirectory } from "../support/temp-files.ts";

/** Creates a study as a window does, so it has a pending recovery key. */
async function createInteractiveStudy() {
  const engine = new Engine();
  onTestFinished(() => engine.close());
  const api = createLocalApi(engine);
  const directory = join(createTempDirectory(), "s.triptych");
  await api.studies.create({ directory, passphrase: PASSPHRASE, interactive: true });
  const getPendingKey = async () => (await api.security.getRecoveryKeyStatus()).pendingKey!.recoveryKey;
  const expectToOpenStudy = (secret: string) =>
    expect(decryptStudyKey(directory, secret)).toEqual(engine.unlockedStudy.study.key);
  return { engine, api, directory, getPendingKey, expectToOpenStudy };
}

test("a pending recovery key survives the lock, and still works after a restart that offers a new one", async () => {
  const { api, directory, getPendingKey, expectToOpenStudy } = await createInteractiveStudy();
  const firstKey = await getPendingKey();
  await api.security.lock();
  await expect(getPendingKey()).rejects.toThrow(/locked/);
  await api.security.unlock(firstKey);
  expect(await getPendingKey()).toBe(firstKey);

  await api.studies.close();
  await api.studies.open({ directory, passphrase: PASSPHRASE, interactive: true });
  expect(await getPendingKey()).not.toBe(firstKey);
  expectToOpenStudy(firstKey);
  expect(readFileSync(join(directory, "key.json"), "utf8")).not.toContain(normalizeRecoveryKey(firstKey));
});

test("the old recovery key works until the new one is confirmed, and then fails even with the old key file", async () => {
  const { api, directory, getPendingKey, expectToOpenStudy } = await createInteractiveStudy();
  const oldKey = await getPendingKey();
  await api.security.confirmRecoveryKey(oldKey);
  const oldKeyFile = readKeyFile(directory);
  const dismissedKey = (await api.security.createRecoveryKey({ current: oldKey, newPassphrase: "unused" }))!
    .recoveryKey;
  await api.security.dismissRecoveryKey();
  const newKey = (await api.security.createRecoveryKey({ current: PASSPHRASE }))!.recoveryKey;
  for (const recoveryKey of [oldKey, dismissedKey, newKey]) expectToOpenStudy(recoveryKey);
  await expect(api.security.confirmRecoveryKey(dismissedKey)).rejects.toThrow(/has since been replaced/);

  await api.security.confirmRecoveryKey(newKey);
  expectToOpenStudy(newKey);
  expectToOpenStudy(PASSPHRASE);
  expect(await api.security.getRecoveryKeyStatus()).toMatchObject({ unconfirmedCount: 0, pendingKey: null });
  expect(() => decryptStudyKey(directory, oldKey)).toThrow(/wrong/);
  await api.studies.close();
  writeKeyFile(directory, oldKeyFile);
  expect(() => Study.open(directory, oldKey)).toThrow(/no longer opens/);
});

/** Returns a study with these recovery keys. Its passphrase slot is a placeholder, which avoids the cost of scrypt. */
function createStudyWithRecoveryKeys(recoveryKeys: string[]): Study {
  const study = createEmptyStudy();
  const records = recoveryKeys.map((recoveryKey) => createRecoveryKeyRecord(normalizeRecoveryKey(recoveryKey)));
  writeKeyFile(study.directory, {
    passphraseSlot: keyFileSerializer.deserialize(keyFiles[0]).passphraseSlot,
    recoverySlots: records.map((record) => createRecoverySlot(study.key, record, false)),
  });
  return study;
}

test("replacing the recovery key with a recovery key needs a new passphrase, and rotates the study key", async () => {
  const oldKey = generateRecoveryKey();
  const study = createStudyWithRecoveryKeys([oldKey]);
  const { directory } = study;
  const oldKeyFile = readKeyFile(directory);
  await using engine = new Engine();
  await engine.attachStudy(study);
  const { security } = createLocalApi(engine);
  expect(await security.createRecoveryKey({ current: oldKey })).toBeNull();
  await expect(security.createRecoveryKey({ current: oldKey, newPassphrase: oldKey })).rejects.toThrow(
    /Choose another/,
  );
  expect(readKeyFile(directory)).toEqual(oldKeyFile);

  const { recoveryKey } = (await security.createRecoveryKey({ current: oldKey, newPassphrase: "new" }))!;
  expect(await security.confirmRecoveryKey(recoveryKey)).toContain("The passphrase was changed.");
  for (const secret of [recoveryKey, "new"])
    expect(decryptStudyKey(directory, secret)).toEqual(engine.unlockedStudy.study.key);
  await engine.close();
  writeKeyFile(directory, oldKeyFile);
  expect(() => Study.open(directory, oldKey)).toThrow(/no longer opens/);
});

test("confirming a first recovery key rotates the study key if another process has added a key", () => {
  const recoveryKey = generateRecoveryKey();
  const study = createStudyWithRecoveryKeys([recoveryKey, generateRecoveryKey()]);
  const pendingKey = { recoveryKey, replacesExisting: false, passphrase: PASSPHRASE, changesPassphrase: false };
  expect(confirmRecoveryKey(study, pendingKey)?.newKeyFile.recoverySlots).toHaveLength(1);
});

test("a new recovery key does not overwrite one that another process adds at the same time", () => {
  const recoveryKey = generateRecoveryKey();
  const study = createStudyWithRecoveryKeys([recoveryKey]);
  const { recoverySlots, ...keyFile } = readKeyFile(study.directory);
  // The other process adds its key just before this one gets the lock.
  vi.spyOn(locks, "acquireKeyFileLock").mockImplementationOnce((directory) => {
    writeKeyFile(directory, { ...keyFile, recoverySlots: [...recoverySlots, ...recoverySlots] });
    return new DisposableStack();
  });
  createPendingRecoveryKey(study, recoveryKey, "new");
  expect(readKeyFile(study.directory).recoverySlots).toHaveLength(3);
});

test("a passphrase change drops an unconfirmed recovery key, and a slot that was made without the study key", async () => {
  const { engine, api, directory, getPendingKey } = await createInteractiveStudy();
  await api.security.confirmRecoveryKey(await getPendingKey());
  await api.security.createRecoveryKey({ current: PASSPHRASE });
  const keyFile = readKeyFile(directory);
  const foreignRecord = createRecoveryKeyRecord(normalizeRecoveryKey(generateRecoveryKey()));
  const foreignSlot = createRecoverySlot(randomBytes(32), foreignRecord, true);
  writeKeyFile(directory, { ...keyFile, recoverySlots: [...keyFile.recoverySlots, foreignSlot] });
  const plan = planPassphraseChange(engine.unlockedStudy.study, PASSPHRASE, "new");
  expect(plan?.newKeyFile.recoverySlots).toMatchObject([{ isConfirmed: true }]);
});

test("a malformed recovery slot fails the key file's checksum, but the passphrase still opens the study", async () => {
  const { engine, directory, expectToOpenStudy } = await createInteractiveStudy();
  const keyFilePath = join(directory, "key.json");
  writeFileSync(keyFilePath, readFileSync(keyFilePath, "utf8").replace('"ephemeral": "', '"ephemeral": "?'));
  expectToOpenStudy(PASSPHRASE);
  expect(verifyKeyFile(directory, engine.unlockedStudy.study.key)).toBe(false);
});

test("a passphrase change keeps a first-release recovery key that is given, and otherwise replaces it first", async () => {
  const { engine, api, directory } = await createInteractiveStudy();
  const { study } = engine.unlockedStudy;
  const legacyKey = randomBytes(16).toString("hex");
  const salt = randomBytes(16);
  const wrappingKey = scryptSync(legacyKey, salt, 32, { ...SCRYPT_COST, maxmem: 2 ** 30 });
  const legacySlot = {
    scrypt: SCRYPT_COST,
    salt: salt.toString("base64"),
    sealedKey: encrypt(wrappingKey, study.key).toString("base64"),
  };
  const firstReleaseFields = ["scrypt", "N", "r", "p", "salt", "sealedKey", "recovery"];
  const storedKeyFile = { ...keyFileSerializer.serialize(readKeyFile(directory)), recovery: legacySlot };
  writeFileSync(join(directory, "key.json"), JSON.stringify(storedKeyFile, firstReleaseFields));

  const plan = planPassphraseChange(study, legacyKey, "new")!;
  const otherDirectory = createTempDirectory();
  writeKeyFile(otherDirectory, plan.newKeyFile);
  expect(decryptStudyKey(otherDirectory, legacyKey).toString("hex")).toBe(plan.newKeyHex);

  await api.studies.close();
  const { code, stdout: replacementKey } = await runCli(["passphrase", directory], { TRIPTYCH_NEW_PASSPHRASE: "new" });
  expect(code).toBe(0);
  expect(decryptStudyKey(directory, replacementKey)).toEqual(decryptStudyKey(directory, "new"));
});

test("a passphrase change refuses the current passphrase, and names a concurrent change instead of damage", async () => {
  const { api, engine, directory } = await createInteractiveStudy();
  const changeTo = (passphrase: string) => api.security.changePassphrase({ current: PASSPHRASE, passphrase });
  await expect(changeTo(PASSPHRASE)).rejects.toThrow(/is the current passphrase/);

  const { study } = engine.unlockedStudy;
  const plan = planPassphraseChange(study, PASSPHRASE, "the other command's")!;
  const withFilesClosed = engine.withFilesClosed.bind(engine);
  vi.spyOn(engine, "withFilesClosed").mockImplementation((operation, reopen) =>
    withFilesClosed(() => {
      rotateStudyKey({ directory, currentKeyHex: study.key.toString("hex"), plan, auditDetail: "Changed." });
      return operation();
    }, reopen),
  );
  await expect(changeTo("this command's")).rejects.toThrow(/at the same time, so this change was not made/);
});

test("a study's name cannot be blank", () => {
  expect(() => Study.create(join(createTempDirectory(), "  .triptych"), PASSPHRASE)).toThrow(/name is empty/);
});
