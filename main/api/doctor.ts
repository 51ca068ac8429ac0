import { z } from "zod";
import { CudaCrashError, runTask } from "../jobs/run-task.ts";
import { type DoctorCheckRunner, runDoctorChecks, writeSupportBundle } from "../maintenance/doctor/doctor.ts";
import { procedure } from "./procedure.ts";

const runCheckInWorker: DoctorCheckRunner = async (request) => {
  try {
    return await runTask("runCheck", request);
  } catch (error) {
    // This error has a remediation of its own, so the check's general one must not be appended.
    if (error instanceof CudaCrashError) return { state: "failed", text: error.message };
    throw error;
  }
};

/** Checks the machine and the model library. */
export const doctor = procedure
  .input(
    z.object({
      /** Where to write the support file, if anywhere. */
      directory: z.string().min(1).optional(),
      /** The path of a language model to run the speed test on, or true for each one in the library. */
      speed: z.union([z.boolean(), z.string().min(1)]).optional(),
    }),
  )
  .handler(async ({ input: { directory, speed }, context: { engine } }) => {
    if (directory) engine.pathAllowlist.requireAllowed(directory);
    if (typeof speed === "string") engine.pathAllowlist.requireAllowed(speed);
    const findings = await runDoctorChecks(runCheckInWorker, speed);
    return { findings, bundlePath: directory && (await writeSupportBundle(directory, findings)) };
  });
