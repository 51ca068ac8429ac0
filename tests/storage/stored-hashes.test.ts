// The expected values come from earlier releases. If one changes, existing studies fail their checks.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hashJson } from "../../main/lib/hash.ts";
import { protocolSerializer } from "../../main/pipeline/pipeline-serializers.ts";
import { computeFingerprint } from "../../main/storage/audit-log-file.ts";
import { createNoteReferenceFormatter } from "../../main/storage/audit-note-references.ts";
import { createMemoryDatabase } from "../../main/storage/database.ts";
import { verifyKeyFile, decryptStudyKey } from "../../main/storage/key-file.ts";
import { auditEntrySerializer } from "../../main/storage/storage-serializers.ts";
import auditEntries from "../fixtures/golden/audit-entry.v1.json" with { type: "json" };
import keyFiles from "../fixtures/golden/key-file.v2.json" with { type: "json" };
import protocols from "../fixtures/golden/protocol.v1.json" with { type: "json" };
import { RELEASED_STUDY_PASSPHRASE } from "../support/released-fixtures.ts";
import { createTempDirectory } from "../support/temp-files.ts";

test("an audit entry keeps its fingerprint", () => {
  expect(computeFingerprint(auditEntrySerializer.deserialize(auditEntries[0]))).toBe("54A9-9B38-E42D-9C77-3216");
});

test("a note keeps its reference in the audit log, which does not depend on the study key", () => {
  const db = createMemoryDatabase();
  db.exec("UPDATE origin_key SET key = zeroblob(32)");
  expect(createNoteReferenceFormatter(db)("MRN111")).toBe("<note:97ae0c520fde98554abeaf73>");
});

test("a released key file decrypts, and matches its key id and checksum", () => {
  const directory = createTempDirectory();
  writeFileSync(join(directory, "key.json"), JSON.stringify(keyFiles[0]));
  expect(verifyKeyFile(directory, decryptStudyKey(directory, RELEASED_STUDY_PASSPHRASE))).toBe(true);
});

test("a protocol keeps its hash", () => {
  const hashes = protocols.map((stored) =>
    hashJson(protocolSerializer.serialize(protocolSerializer.deserialize(stored))),
  );
  expect(hashes.map((hash) => hash.slice(0, 12))).toEqual(["267448880386", "0cfe1e7b625d"]);
});
