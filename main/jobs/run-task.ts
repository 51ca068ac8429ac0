import { UserError } from "../lib/errors.ts";
import type { TaskInput, TaskName, TaskOutput } from "./task-registry.ts";
import { WorkerProcess, type WorkerRunOptions, type WorkerStartOptions } from "./worker-process.ts";

/** A task's worker crashed while llama.cpp ran on CUDA. */
export class CudaCrashError extends UserError {
  constructor(crashCause: string) {
    super(
      "crashed",
      `llama.cpp crashed under CUDA (${crashCause}). A job would restart on Vulkan. Update the NVIDIA driver, or remove the CUDA pack.`,
    );
  }
}

/** Runs a task in a new worker process, without restarts. Throws the worker's error, or a `crashed` error. */
export async function runTask<Name extends TaskName>(
  name: Name,
  input: TaskInput<Name>,
  options?: WorkerStartOptions & WorkerRunOptions,
): Promise<TaskOutput<Name>> {
  let usesCuda = false;
  const result = await new WorkerProcess(options).run(
    { name, input },
    {
      ...options,
      onEvent(event) {
        if (event.kind === "backend") usesCuda = event.backend === "cuda";
      },
    },
  );
  if ("output" in result) return result.output;
  if ("error" in result) throw new UserError(result.error.code, result.error.message);
  if (usesCuda && !options?.signal?.aborted) throw new CudaCrashError(result.crashCause);
  throw new UserError("crashed", `The worker process ended abruptly (${result.crashCause}).`);
}
