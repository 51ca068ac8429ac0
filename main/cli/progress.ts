import { SingleBar } from "cli-progress";
import type { Api } from "../api/router.ts";
import type { JobRequest } from "../jobs/registry.ts";
import { escapeControlCharacters } from "../lib/control-characters.ts";
import { UserError } from "../lib/errors.ts";
import { formatDuration, formatPercent } from "../lib/format.ts";
import type { ProgressUpdate } from "../lib/progress.ts";
import type { PipelineConfigInput } from "../pipeline/pipeline-config.ts";
import { writeStderr } from "./output.ts";

const LOG_INTERVAL_MS = 10_000;
const BAR_OPTIONS = {
  format: "{bar} {text}",
  barsize: 16,
  clearOnComplete: true,
  barCompleteChar: "█",
  barIncompleteChar: "░",
};

function formatProgress({ phase, fraction, detail, remainingSeconds }: ProgressUpdate): string {
  const parts = [
    phase,
    fraction > 0 && formatPercent(fraction, 0),
    remainingSeconds !== null && `${formatDuration(remainingSeconds)} left`,
    detail,
  ];
  return escapeControlCharacters(parts.filter(Boolean).join(" · "));
}

/** Shows progress on stderr: as a bar in a terminal, and otherwise as a line every `LOG_INTERVAL_MS`. */
export class ProgressLine implements Disposable {
  #bar: SingleBar | undefined;
  #lastLogMs = performance.now();

  show(update: ProgressUpdate): void {
    const text = formatProgress(update);
    if (process.stderr.isTTY) {
      if (!this.#bar) {
        this.#bar = new SingleBar(BAR_OPTIONS);
        this.#bar.start(1, update.fraction, { text });
      }
      this.#bar.update(update.fraction, { text });
    } else if (performance.now() - this.#lastLogMs > LOG_INTERVAL_MS) {
      this.#lastLogMs = performance.now();
      writeStderr(text);
    }
  }

  /** Removes the bar, so that a message can be written. The next `show` draws it again. */
  clear(): void {
    this.#bar?.stop();
    this.#bar = undefined;
  }

  [Symbol.dispose](): void {
    this.clear();
  }
}

/** Says before a long run what the user would otherwise learn only after it. */
export async function printPreflightWarnings(api: Api, config: PipelineConfigInput): Promise<void> {
  for (const warning of (await api.jobs.check(config)).warnings) writeStderr(warning);
}

export async function runJobs(api: Api, jobs: JobRequest[]): Promise<void> {
  await waitForJobs(api, await api.jobs.start(jobs));
}

/** Writes each job's progress and result to stderr, in order. Throws if one fails. Ctrl-C stops them. */
export async function waitForJobs(api: Api, jobIds: number[]): Promise<void> {
  const remainingIds = new Set(jobIds);
  const stopJobs = () => void api.jobs.stop();
  process.once("SIGINT", stopJobs);
  using progressLine = new ProgressLine();
  try {
    for await (const { jobs: statuses } of await api.jobs.watch()) {
      for (const { id, state, progress, errorCode, messages } of statuses.filter(({ id }) => remainingIds.has(id))) {
        if (progress) progressLine.show(progress);
        if (state === "queued" || state === "running") break;
        progressLine.clear();
        if (state !== "done") throw new UserError(errorCode ?? "cancelled", messages.join(" ") || "Stopped.");
        for (const message of messages) writeStderr(message);
        remainingIds.delete(id);
      }
      if (remainingIds.size === 0) return;
    }
  } finally {
    process.off("SIGINT", stopJobs);
  }
}
