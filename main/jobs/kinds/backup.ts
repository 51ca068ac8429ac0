import { z } from "zod";
import type { StudyCopyResult } from "../../maintenance/backup.ts";
import { cleanUpInterruptedBackup } from "../../maintenance/partial-copies.ts";
import { formatAuditLogViolations } from "../../storage/audit-verification.ts";
import { defineJob } from "../definition.ts";

export const backupJob = defineJob({
  schema: z.object({ out: z.string().min(1) }),
  screen: "security",
  getPaths: ({ out }) => [out],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  // A backup must succeed even if the study's own disk is full.
  audit: { successWriter: "workerIfPossible", redactsFailure: false },
  async loadHandler() {
    const { createBackup } = await import("../../maintenance/backup.ts");
    return ({ out }, { study, progress }) => {
      progress.startPhase("Backing up", 0);
      return createBackup(study, out);
    };
  },
  cleanUp: (study) => cleanUpInterruptedBackup(study.directory),
  formatResult: ({ directory, auditLogViolations }: StudyCopyResult) => [
    `Backed up to ${directory}.`,
    ...formatAuditLogViolations(auditLogViolations),
  ],
});
