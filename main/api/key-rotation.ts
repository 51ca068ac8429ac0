import { runTask } from "../jobs/run-task.ts";
import { ignoreExpectedErrors, toCodedError, UserError } from "../lib/errors.ts";
import { tryAppendAuditEntry } from "../storage/audit.ts";
import { isSupersededKey, readKeyFile } from "../storage/key-file.ts";
import { type KeyRotationPlan, type KeyRotationResult, recoverKeyRotation } from "../storage/key-rotation.ts";
import { Study } from "../storage/study.ts";
import type { Engine } from "./engine.ts";

interface KeyRotationMessages {
  /** Logged if the rotation succeeds. */
  auditDetail: string;
  /** Precedes the error if it fails, and tells the user which secrets work. */
  failureSummary: string;
}

/** Closes the open study, re-encrypts it in a worker process, and reopens it under whichever key is then in effect. */
export async function runKeyRotation(
  engine: Engine,
  plan: KeyRotationPlan,
  { auditDetail, failureSummary }: KeyRotationMessages,
): Promise<KeyRotationResult> {
  const { directory, key: oldKey } = engine.unlockedStudy.study;
  const newKey = Buffer.from(plan.newKeyHex, "hex");
  const rotateKey = () =>
    runTask("rekeyStudy", { directory, currentKeyHex: oldKey.toString("hex"), plan, auditDetail });
  const getKeyId = () => readKeyFile(directory).keyId;
  const reopenStudy = () => {
    // The worker may have died before or after its commit. If neither key is correct, opening the database fails.
    recoverKeyRotation(directory);
    const isRotated = getKeyId() === plan.newKeyFile.keyId;
    return new Study(directory, isRotated ? newKey : oldKey);
  };
  try {
    return await engine.withFilesClosed(rotateKey, reopenStudy);
  } catch (error) {
    const { code, message } = toCodedError(error);
    const study = engine.current?.study;
    if (!study) {
      const isRotatedElsewhere = ignoreExpectedErrors(
        () => isSupersededKey(directory, oldKey) && getKeyId() !== plan.newKeyFile.keyId,
      );
      if (isRotatedElsewhere) {
        throw new UserError(
          "busy",
          "Another Triptych changed this study's passphrase or recovery key at the same time, so this change was not " +
            "made. No data was lost. Open the study again, with the passphrase that was used there.",
        );
      }
      throw new UserError(
        code,
        `${message} The study had to be closed, but no data was lost. Open it with the new passphrase or, if that ` +
          "fails, the old one.",
      );
    }
    // The worker failed after its commit, and reopening the study completed the rotation.
    if (study.key.equals(newKey)) return { droppedFileCount: 0 };
    const failureMessage = `${failureSummary} ${message}`;
    tryAppendAuditEntry(study, "secret", failureMessage, "failed");
    throw new UserError(code, failureMessage);
  }
}
