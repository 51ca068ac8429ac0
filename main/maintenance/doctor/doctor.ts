import { availableParallelism, cpus, homedir, release, totalmem } from "node:os";
import { basename } from "node:path";
import manifest from "../../../package.json" with { type: "json" };
import { formatError } from "../../lib/errors.ts";
import { writeNewOutputFile } from "../../lib/output-files.ts";
import { getAppDataDirectory } from "../../lib/paths.ts";
import { type LibraryModel, listLibraryModels } from "../../models/library.ts";
import type { CheckOutcome, DoctorCheckName } from "./checks.ts";

export type DoctorFinding = CheckOutcome & { subject: string };

/** Must run the check in a process of its own, so that a driver crash becomes a rejection. */
export type DoctorCheckRunner = (request: { name: DoctorCheckName; path: string }) => Promise<CheckOutcome>;

const UPDATE_DRIVER = "Update the GPU driver. If that does not help, install Triptych again.";
const REPLACE_MODEL = "Remove it from the library, and add a new copy.";
/** Appended to the error when a check throws. */
const REMEDIATIONS: Record<DoctorCheckName, string> = {
  disk: "Free some disk space, or set TRIPTYCH_HOME to a folder that you can write to.",
  summarizing: UPDATE_DRIVER,
  training: UPDATE_DRIVER,
  "language model": "Remove it from the library, and add a new copy or a smaller model.",
  speed: "Close other programs, and try again.",
  "CUDA pack": REPLACE_MODEL,
  encoder: REPLACE_MODEL,
};

function listSpeedTestPaths(models: LibraryModel[], speedTest: string | boolean): string[] {
  if (typeof speedTest === "string") return [speedTest];
  return speedTest ? models.filter(({ kind }) => kind === "language model").map(({ path }) => path) : [];
}

/** `speedTest` is the path of a language model to measure, or true for each one in the library. */
export async function runDoctorChecks(
  runCheck: DoctorCheckRunner,
  speedTest: string | boolean = false,
): Promise<DoctorFinding[]> {
  const findings: DoctorFinding[] = [];
  const addFinding = async (subject: string, name: DoctorCheckName, path = "") => {
    try {
      findings.push({ subject, ...(await runCheck({ name, path })) });
    } catch (error) {
      findings.push({ subject, state: "failed", text: `${formatError(error)} ${REMEDIATIONS[name]}` });
    }
  };
  const models = await listLibraryModels();
  const speedTestPaths = listSpeedTestPaths(models, speedTest);
  await addFinding("Disk", "disk", getAppDataDirectory());
  await addFinding("Summarizing", "summarizing");
  await addFinding("Fine-tuning", "training");
  for (const { name, kind, path } of models) await addFinding(name, kind, path);
  for (const path of speedTestPaths) await addFinding(`Speed of ${basename(path)}`, "speed", path);
  if (models.length === 0) {
    const text = "The library is empty, so only the built-in models run. Add models from your drive.";
    findings.push({ subject: "Models", state: "warning", text });
  }
  if (speedTest && speedTestPaths.length === 0) {
    const text = "The speed test needs a language model. Add one to the library.";
    findings.push({ subject: "Speed", state: "warning", text });
  }
  return findings;
}

/** Writes the support file, and returns its path. It cannot hold patient data, because no check opens a study. */
export function writeSupportBundle(outputDirectory: string, findings: DoctorFinding[]): Promise<string> {
  const bundle = {
    triptych: manifest.version,
    node: process.version,
    system: `${process.platform} ${release()} ${process.arch}`,
    processor: `${cpus()[0]?.model}, ${availableParallelism()} cores`,
    memory: totalmem(),
    findings: findings.map(({ subject, state, text }) => ({ subject, state, text: text.replaceAll(homedir(), "~") })),
  };
  return writeNewOutputFile(outputDirectory, "triptych-support.json", `${JSON.stringify(bundle, null, 2)}\n`);
}
