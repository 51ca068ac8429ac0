import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { PendingJobStore } from "../jobs/pending-job-store.ts";
import { getPipelineStatus } from "../jobs/pipeline-status.ts";
import { getJobDefinition, Job } from "../jobs/registry.ts";
import { ignoreExpectedErrors } from "../lib/errors.ts";
import { getAppDataDirectory } from "../lib/paths.ts";
import { cleanUpInterruptedBackup } from "../maintenance/partial-copies.ts";
import { SAMPLE_PASSPHRASE } from "../pipeline/sample/passphrase.ts";
import { getReportDirectory } from "../report/report-settings.ts";
import { tryAppendAuditEntry } from "../storage/audit.ts";
import { listRecentStudies, addRecentStudy } from "../storage/recent-studies.ts";
import { type PendingRecoveryKey, createPendingRecoveryKey, getRecoveryKeyStatus } from "../storage/secrets.ts";
import { isOnNetworkDrive, isStudyDirectory } from "../storage/study-directory.ts";
import { Study } from "../storage/study.ts";
import { isSyntheticStudy, sampleStudySetting } from "../storage/synthetic-data-repository.ts";
import { EXTRACTIVE } from "../summarize/options.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import type { Engine } from "./engine.ts";
import { finishPendingRemovals } from "./pending-removals.ts";
import { procedure, studyProcedure } from "./procedure.ts";

const OpenStudyRequest = z.object({
  directory: z.string().min(1),
  passphrase: z.string(),
  /** True for a window: the opening is logged, the study joins the recent list, and a recovery key is offered if needed. */
  interactive: z.boolean().default(false),
});
type OpenStudyRequest = z.infer<typeof OpenStudyRequest>;

type StudyOpenMode = "create" | "open";

/** A new study needs a recovery key. So does one whose keys are all unconfirmed, as the user may never have seen them. */
function createRecoveryKeyIfNeeded(
  study: Study,
  passphrase: string,
  mode: StudyOpenMode,
): PendingRecoveryKey | undefined {
  return ignoreExpectedErrors(() => {
    const { confirmed, unconfirmedCount } = getRecoveryKeyStatus(study);
    const needsKey = mode === "create" || (!confirmed && unconfirmedCount > 0);
    return needsKey ? createPendingRecoveryKey(study, passphrase) : undefined;
  });
}

async function openInEngine(engine: Engine, request: OpenStudyRequest, mode: StudyOpenMode): Promise<void> {
  const { directory, passphrase, interactive } = request;
  engine.pathAllowlist.requireAllowed(directory);
  const study = Study[mode](directory, passphrase);
  try {
    new PendingJobStore(study).read();
  } catch (error) {
    // No screen works without the pending jobs, which may include a patient's removal.
    study[Symbol.dispose]();
    throw error;
  }
  if (interactive && mode === "open") tryAppendAuditEntry(study, "open", "The study was opened in a window.");
  await engine.attachStudy(study, interactive ? createRecoveryKeyIfNeeded(study, passphrase, mode) : undefined);
  ignoreExpectedErrors(() => cleanUpInterruptedBackup(directory));
  await finishPendingRemovals(engine.unlockedStudy);
  // The recent list is optional, and its disk may be full or read-only.
  if (interactive) await addRecentStudy(directory).catch(() => {});
}

function getDefaultStudiesDirectory(): string {
  const documentsDirectory = join(homedir(), "Documents");
  const canUseDocuments = existsSync(documentsDirectory) && !isOnNetworkDrive(documentsDirectory);
  return join(canUseDocuments ? documentsDirectory : homedir(), "Triptych");
}

export const studiesRouter = {
  create: procedure
    .input(OpenStudyRequest)
    .handler(({ input, context }) => openInEngine(context.engine, input, "create")),

  open: procedure.input(OpenStudyRequest).handler(({ input, context }) => openInEngine(context.engine, input, "open")),

  /** Opens or creates the sample study, and queues the synthetic cohort's import if needed. Returns the queued job ids. */
  openSample: procedure
    .input(z.object({ parentDirectory: z.string().optional() }))
    .handler(async ({ input, context: { engine } }) => {
      if (input.parentDirectory) engine.pathAllowlist.requireAllowed(input.parentDirectory);
      const parentDirectory = input.parentDirectory ?? join(getAppDataDirectory(), "sample");
      const directory = join(parentDirectory, "sample.triptych");
      const mode = isStudyDirectory(directory) ? "open" : "create";
      const study = Study[mode](directory, SAMPLE_PASSPHRASE);
      sampleStudySetting.write(study.db, true);
      await engine.attachStudy(study);
      if (isSyntheticStudy(study.db)) return [];
      const { writeSampleFiles } = await import("../pipeline/sample/sample-tables.ts");
      const paths = await writeSampleFiles(join(parentDirectory, "synthetic-extract"));
      return engine.unlockedStudy.queue.add([Job.parse({ kind: "import", paths })]);
    }),

  close: procedure.handler(({ context }) => context.engine.close()),

  /** Returns the recent studies and the default location for a new one, and adds them to the path allowlist. */
  listLocations: procedure.handler(async ({ context: { engine } }) => ({
    recent: (await listRecentStudies()).map((directory) => engine.pathAllowlist.allowPath(directory)),
    suggested: engine.pathAllowlist.allowPath(getDefaultStudiesDirectory()),
  })),

  /** Reads in one transaction, so that the result is consistent while a job writes. */
  getStatus: studyProcedure.handler(({ context: { engine, study, db, queue } }) =>
    db.transaction(() => {
      const summarySet = currentSummarySet.read(db);
      return {
        name: study.name,
        directory: study.directory,
        synthetic: isSyntheticStudy(db),
        isSampleStudy: sampleStudySetting.read(db) ?? false,
        ...getPipelineStatus(db),
        summarizer: summarySet && {
          choice: engine.pathAllowlist.allowPath(summarySet.summarizer),
          isLocal: summarySet.server === null,
          /** False once a language model's file has been removed. */
          isAvailable: summarySet.summarizer === EXTRACTIVE || existsSync(summarySet.summarizer),
          name: summarySet.name,
          maxTokens: summarySet.maxTokens,
        },
        unfinished: queue.unfinishedJobs.map(({ job: { kind }, failure }) => ({
          kind,
          screen: getJobDefinition(kind).screen,
          failure,
        })),
        reportDirectory: engine.pathAllowlist.allowPath(getReportDirectory(study)),
      };
    })(),
  ),
};
