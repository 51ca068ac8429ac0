import type { TrainOptions } from "../../main/classify/options.ts";
import { getRunStatus } from "../../main/classify/run-status.ts";
import type { CohortOptions } from "../../main/cohort/options.ts";
import { evaluateRuns, collectMetrics, getReportableRuns } from "../../main/evaluate/study-evaluation.ts";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { getPipelineStatus } from "../../main/jobs/pipeline-status.ts";
import type { JobRequest } from "../../main/jobs/registry.ts";
import type { ProgressReporter } from "../../main/lib/progress.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import type { SummarizeOptions } from "../../main/summarize/options.ts";
import { runJobInProcess } from "./run-job.ts";
import { createEmptyStudy, type FileTree, writeTempFiles } from "./temp-files.ts";

/** Runs pipeline stages on a temporary study, in the test's process. */
export class StageRunner {
  readonly study = createEmptyStudy();
  readonly db = this.study.db;

  static async createWithImport(files: FileTree | string, options: Partial<ImportOptions> = {}): Promise<StageRunner> {
    const stages = new StageRunner();
    await stages.importFiles(files, options);
    return stages;
  }

  /** Returns the job's formatted result. */
  runJob(request: JobRequest, progress?: ProgressReporter): Promise<string[]> {
    return runJobInProcess(this.study, request, progress);
  }

  /** `files` is a file tree to write first, or the path of an existing extract. */
  importFiles(files: FileTree | string, options: Partial<ImportOptions> = {}) {
    return this.runJob({
      kind: "import",
      paths: [typeof files === "string" ? files : writeTempFiles(files)],
      ...options,
    });
  }

  /** A rule that `options` omit has its default, unless they set `defaults` to false. */
  buildCohort(options: CohortOptions = {}, progress?: ProgressReporter) {
    return this.runJob({ kind: "cohort", defaults: true, ...options }, progress);
  }

  summarize(options: Partial<SummarizeOptions> = {}) {
    return this.runJob({ kind: "summarize", summarizer: "extractive", ...options });
  }

  train(options: Partial<TrainOptions> = {}) {
    return this.runJob({ kind: "train", classifiers: ["svm"], ...options });
  }

  /** Returns the sorted names of the models that have stale runs. */
  listStaleModels() {
    return [...new Set(getRunStatus(this.db).stale.map(({ model }) => model))].sort();
  }

  getSteps() {
    return getPipelineStatus(this.db).steps;
  }

  exportRows(name: Parameters<typeof exportTable>[1]) {
    return [...exportTable(this.db, name).rows];
  }

  getMetrics() {
    return collectMetrics(evaluateRuns(this.db, getReportableRuns(this.db).runs));
  }
}
