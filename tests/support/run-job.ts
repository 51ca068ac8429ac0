// Does not import vitest, so benchmarks can use it too.
import { getJobDefinition, Job, type JobRequest } from "../../main/jobs/registry.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import type { Study } from "../../main/storage/study.ts";

/** Runs a job's handler in this process, without the queue or the audit log. Returns its formatted result. */
export async function runJobInProcess(
  study: Study,
  request: JobRequest,
  progress = new ProgressReporter(),
): Promise<string[]> {
  const job = Job.parse(request);
  const definition = getJobDefinition(job.kind);
  const handler = await definition.loadHandler();
  return definition.formatResult(await handler(job, { study, progress, crashCount: 0 }), job);
}
