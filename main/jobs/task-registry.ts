import type { ProgressReporter } from "../lib/progress.ts";
import type { DoctorCheckName } from "../maintenance/doctor/checks.ts";

/**
 * What a worker process can run: a job on an open study, or other work that is too slow or too crash-prone for the
 * engine's process. Each entry imports its function on demand.
 */
export const TASK_LOADERS = {
  executeJob: async () => (await import("./execute-job.ts")).executeJob,
  previewImport: async () => (await import("../ingest/import-preview.ts")).previewImport,
  measureTrainingSpeed: async () => (await import("../classify/encoder/throughput.ts")).measureThroughput,
  combineResults: async () => (await import("../report/combine.ts")).combineResults,
  planProtocol: async () => (await import("../pipeline/protocol.ts")).loadProtocolConfig,
  restoreBackup: async () => (await import("../maintenance/backup.ts")).restoreBackup,
  rekeyStudy: async () => (await import("../storage/key-rotation.ts")).rotateStudyKey,
  checkModelFit: async () => (await import("../maintenance/doctor/model-fit.ts")).checkModelFit,
  addModel: async () => (await import("../models/add-model.ts")).addModel,
  verifyModel: async () => (await import("../models/verify-model.ts")).verifyModel,
  async runCheck() {
    const { DOCTOR_CHECKS } = await import("../maintenance/doctor/checks.ts");
    return ({ name, path }: { name: DoctorCheckName; path: string }) => DOCTOR_CHECKS[name](path);
  },
} satisfies Record<string, () => Promise<(input: never, progress: ProgressReporter) => unknown>>;

export type TaskName = keyof typeof TASK_LOADERS;
type TaskFunction<Name extends TaskName> = Awaited<ReturnType<(typeof TASK_LOADERS)[Name]>>;
export type TaskInput<Name extends TaskName> = Parameters<TaskFunction<Name>>[0];
export type TaskOutput<Name extends TaskName> = Awaited<ReturnType<TaskFunction<Name>>>;
