import { z } from "zod";
import { runTask } from "../jobs/run-task.ts";
import { UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import { formatAuditLogVerification, formatAuditLogViolations, verifyAuditLog } from "../storage/audit-verification.ts";
import { tryAppendAuditEntry } from "../storage/audit.ts";
import type { KeyRotationResult } from "../storage/key-rotation.ts";
import {
  confirmRecoveryKey,
  createSupersededRecoveryKeyError,
  type PendingRecoveryKey,
  type RecoveryKeyStatus,
  planPassphraseChange,
  createPendingRecoveryKey,
  verifySecret,
  getRecoveryKeyStatus,
} from "../storage/secrets.ts";
import type { Study } from "../storage/study.ts";
import { getIdleTimeoutMinutes } from "./idle-timer.ts";
import { runKeyRotation } from "./key-rotation.ts";
import { procedure, studyProcedure } from "./procedure.ts";

const PASSPHRASE_CHANGED = "The passphrase was changed.";
const PASSPHRASE_UNCHANGED = "The passphrase was not changed.";
const BACKUP_REMINDER =
  "Earlier backups still open with the old one, and their key file no longer opens this study, so back up now.";

/** Runs an operation that checks a secret, and logs its failure, so that a wrong guess leaves a trace. */
function withFailureAudit<T>(study: Study, action: string, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    if (error instanceof UserError) tryAppendAuditEntry(study, action, error.message, "failed");
    throw error;
  }
}

/** Omits the passphrase, which must stay in the engine. */
function toPublicRecoveryKey({ recoveryKey, replacesExisting, changesPassphrase }: PendingRecoveryKey) {
  return { recoveryKey, replacesExisting, changesPassphrase };
}

function formatRotationWarnings({ droppedFileCount }: KeyRotationResult): string[] {
  if (droppedFileCount === 0) return [];
  return [`Dropped ${formatCount(droppedFileCount, "weight file")} that could not be read. Train again.`];
}

/** Describes the effect of a passphrase change on the recovery keys. */
function formatRecoveryKeyChanges(before: RecoveryKeyStatus, after: RecoveryKeyStatus): string[] {
  const messages: string[] = [];
  if (after.unconfirmedCount < before.unconfirmedCount)
    messages.push("A recovery key that was never confirmed no longer works.");
  if (after.confirmed || after.unconfirmedCount > 0) {
    const created = after.confirmed?.created;
    const origin = created ? ` that ${created.userName} created on ${created.timestamp.slice(0, 10)}` : "";
    messages.push(
      `The recovery key${origin} still works. If anyone who should lose access may have it, replace it too.`,
    );
  }
  return messages;
}

/** Changing a secret requires the current one, so that an unattended window cannot be used to take over the study. */
export const securityRouter = {
  lock: procedure.handler(({ context }) => context.engine.lock()),

  /** Resets the idle timer. No other call does, because screens also refresh without user input. */
  recordActivity: procedure.handler(({ context }) => context.engine.recordActivity()),

  getIdleTimeoutMinutes: procedure.handler(() => getIdleTimeoutMinutes()),

  unlock: procedure.input(z.string()).handler(({ input: secret, context: { engine } }) => {
    const { study } = engine.currentOrLocked;
    withFailureAudit(study, "unlock", () => verifySecret(study, secret));
    tryAppendAuditEntry(study, "unlock", "The window was unlocked.");
    engine.unlock();
  }),

  /** `pendingKey` is a new key to show. The engine holds it, so that it survives a reload and the idle lock. */
  getRecoveryKeyStatus: studyProcedure.handler(({ context: { study, pendingRecoveryKey } }) => ({
    ...getRecoveryKeyStatus(study),
    pendingKey: pendingRecoveryKey ? toPublicRecoveryKey(pendingRecoveryKey) : null,
  })),

  /** Returns null if `current` is a recovery key and there is no `newPassphrase`, which replacing that key needs. */
  createRecoveryKey: studyProcedure
    .input(z.object({ current: z.string(), newPassphrase: z.string().optional() }))
    .handler(({ input: { current, newPassphrase }, context: { engine, study } }) => {
      const pendingKey = withFailureAudit(study, "secret", () =>
        createPendingRecoveryKey(study, current, newPassphrase),
      );
      if (!pendingKey) return null;
      engine.unlockedStudy.pendingRecoveryKey = pendingKey;
      return toPublicRecoveryKey(pendingKey);
    }),

  /** Confirms the pending key, which is the input, and revokes all other recovery keys. Returns messages for the user. */
  confirmRecoveryKey: studyProcedure
    .input(z.string())
    .handler(async ({ input: recoveryKey, context: { engine, study, pendingRecoveryKey } }) => {
      if (pendingRecoveryKey?.recoveryKey !== recoveryKey) throw createSupersededRecoveryKeyError();
      const { changesPassphrase } = pendingRecoveryKey;
      const rotationPlan = confirmRecoveryKey(study, pendingRecoveryKey);
      const messages = ["The new recovery key is confirmed."];
      if (rotationPlan) messages.push("The old one no longer works.");
      if (changesPassphrase) messages.push(PASSPHRASE_CHANGED);
      const auditDetail = messages.join(" ");
      if (rotationPlan) {
        const failures = ["The new recovery key was not confirmed, and has revoked no other key."];
        if (changesPassphrase) failures.push(PASSPHRASE_UNCHANGED);
        const result = await runKeyRotation(engine, rotationPlan, { auditDetail, failureSummary: failures.join(" ") });
        messages.push(BACKUP_REMINDER, ...formatRotationWarnings(result));
      } else {
        tryAppendAuditEntry(study, "secret", auditDetail);
      }
      engine.currentOrLocked.pendingRecoveryKey = undefined;
      return messages;
    }),

  /** Stops showing the pending key. It keeps working, because the user may have written it down. */
  dismissRecoveryKey: studyProcedure.handler(({ context: { engine } }) => {
    engine.unlockedStudy.pendingRecoveryKey = undefined;
  }),

  /** Returns messages for the user, or null if the study has a first-release recovery key, which must be replaced first. */
  changePassphrase: studyProcedure
    .input(z.object({ current: z.string(), passphrase: z.string() }))
    .handler(async ({ input: { current, passphrase }, context: { engine, study } }) => {
      const rotationPlan = withFailureAudit(study, "secret", () => planPassphraseChange(study, current, passphrase));
      if (!rotationPlan) return null;
      const statusBefore = getRecoveryKeyStatus(study);
      const result = await runKeyRotation(engine, rotationPlan, {
        auditDetail: PASSPHRASE_CHANGED,
        failureSummary: PASSPHRASE_UNCHANGED,
      });
      const reopened = engine.currentOrLocked;
      // A pending key holds the old passphrase, which confirming it would reinstate.
      reopened.pendingRecoveryKey = undefined;
      return [
        PASSPHRASE_CHANGED,
        BACKUP_REMINDER,
        ...formatRecoveryKeyChanges(statusBefore, getRecoveryKeyStatus(reopened.study)),
        ...formatRotationWarnings(result),
      ];
    }),

  /** The input is an optional fingerprint from an earlier verification. */
  verifyAuditLog: studyProcedure.input(z.string().trim().optional()).handler(({ input, context }) => {
    const verification = verifyAuditLog(context.study, input);
    return { isIntact: verification.isIntact, messages: formatAuditLogVerification(verification) };
  }),

  /** Returns warnings. */
  restoreBackup: procedure
    .input(z.object({ backupDirectory: z.string().min(1), studyDirectory: z.string().min(1), passphrase: z.string() }))
    .handler(async ({ input, context }) => {
      context.engine.pathAllowlist.requireAllowed(input.backupDirectory, input.studyDirectory);
      const { auditLogViolations } = await runTask("restoreBackup", input);
      return formatAuditLogViolations(auditLogViolations);
    }),
};
