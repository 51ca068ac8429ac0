import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { devNull } from "node:os";
import { join } from "node:path";

const STRING_OPTION = { type: "string" } as const;

/** The flags of `npm run bench`. Each benchmark reads the ones that apply to it. */
export const BENCHMARK_OPTIONS = {
  notes: STRING_OPTION,
  model: STRING_OPTION,
  encoder: STRING_OPTION,
  device: STRING_OPTION,
  tokens: STRING_OPTION,
  memory: STRING_OPTION,
  backend: STRING_OPTION,
  workload: STRING_OPTION,
  peers: STRING_OPTION,
  characters: STRING_OPTION,
  seeds: STRING_OPTION,
  effect: STRING_OPTION,
  profile: { type: "boolean" },
  drift: STRING_OPTION,
  stays: STRING_OPTION,
} as const;

export type BenchmarkFlags = Partial<Record<Exclude<keyof typeof BENCHMARK_OPTIONS, "profile">, string>> & {
  profile?: boolean;
};

/** The default export of a benchmark's module. `directory` is temporary. */
export type Benchmark = (directory: string, flags: BenchmarkFlags) => Promise<void>;

export interface CommandTiming {
  seconds: number;
  peakMegabytes: number;
}

export const PROJECT_ROOT = join(import.meta.dirname, "../..");
export const PASSPHRASE = "benchmark";
const MEMORY_POLL_INTERVAL_MS = 50;

export async function measureSeconds(operation: () => unknown): Promise<number> {
  const startMs = performance.now();
  await operation();
  return (performance.now() - startMs) / 1000;
}

/** Returns the resident memory of a process and its descendants, or 0 if /proc has no entry for it. */
function readResidentMegabytes(pid: string): number {
  try {
    const kilobytes = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0);
    const childPids = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    return childPids.reduce((total, childPid) => total + readResidentMegabytes(childPid), kilobytes / 1024);
  } catch {
    return 0;
  }
}

/** Times a Triptych command, including its start-up, and discards its standard output. Throws if it fails. */
export function timeCommand(...args: string[]): Promise<CommandTiming> {
  return timeCommandToFile(devNull, ...args);
}

/** Like `timeCommand`, but writes the standard output to `outputPath`. */
export async function timeCommandToFile(outputPath: string, ...args: string[]): Promise<CommandTiming> {
  await using outputFile = await open(outputPath, "w");
  const child = spawn(process.execPath, [join(PROJECT_ROOT, "main/cli/main.ts"), ...args], {
    env: { ...process.env, TRIPTYCH_PASSPHRASE: PASSPHRASE },
    stdio: ["ignore", outputFile.fd, "pipe"],
  });
  let peakMegabytes = 0;
  let stderr = "";
  child.stderr?.on("data", (chunk: Buffer) => (stderr += chunk.toString()));
  using _memoryPoll = setInterval(() => {
    peakMegabytes = Math.max(peakMegabytes, readResidentMegabytes(String(child.pid)));
  }, MEMORY_POLL_INTERVAL_MS);
  const seconds = await measureSeconds(() => once(child, "close"));
  if (child.exitCode !== 0) throw new Error(`triptych ${args[0]} exited with code ${child.exitCode}: ${stderr}`);
  return { seconds, peakMegabytes };
}

export function printTiming(title: string, { seconds, peakMegabytes }: CommandTiming): void {
  console.log(`${title}: ${seconds.toFixed(1)} s, ${peakMegabytes.toFixed(0)} MB`);
}

export function getPythonCommand(): string {
  return process.env.PYTHON ?? "python3";
}

/** Runs a script in peers/, and returns the JSON that it prints. Each script times itself, so Python's start-up is excluded. */
export function runPeerScript<T = { seconds: number }>(scriptName: string, ...args: string[]): T {
  const scriptPath = join(import.meta.dirname, "peers", scriptName);
  const stdout = execFileSync(getPythonCommand(), [scriptPath, ...args], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  return JSON.parse(stdout) as T;
}

/** Prints Triptych's time, and each peer's with its ratio to Triptych's. */
export function printComparison(
  title: string,
  triptychSeconds: number,
  secondsByPeer: Record<string, number>,
  details = "",
): void {
  const peerTimings = Object.entries(secondsByPeer).map(
    ([peer, seconds]) => `${peer} ${seconds.toFixed(2)} s (${(seconds / triptychSeconds).toFixed(2)}×)`,
  );
  const segments = [`Triptych ${triptychSeconds.toFixed(2)} s`, ...peerTimings, details];
  console.log(`${title}: ${segments.filter(Boolean).join("; ")}`);
}

/** Writes a simulated hospital network's extracts into `directory`. `options` are the simulation script's flags. */
export function simulateNetwork(directory: string, options: Record<string, string | number>): void {
  const scriptPath = join(PROJECT_ROOT, "../shared/cases/simulate_network.py");
  const flags = Object.entries(options).flatMap(([name, value]) => [`--${name}`, String(value)]);
  execFileSync(getPythonCommand(), [scriptPath, directory, ...flags]);
}
