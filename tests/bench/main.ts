// `npm run bench -- [NAME]... [--flag value]`. Each benchmark times Triptych and its peer on the same machine, in one run.
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Benchmark, BENCHMARK_OPTIONS } from "./measure.ts";

const BENCHMARK_NAMES = [
  "import",
  "built-in",
  "bootstrap",
  "summarize",
  "passes",
  "host",
  "train",
  "parity",
  "learn",
  "scale",
  "accuracy",
  "list",
  "drift",
];
const DEFAULT_BENCHMARK_NAMES = ["import", "built-in", "bootstrap"];

const { positionals, values: flags } = parseArgs({ allowPositionals: true, options: BENCHMARK_OPTIONS });

console.log(`${cpus()[0]?.model}, ${availableParallelism()} cores`);
for (const name of positionals.length > 0 ? positionals : DEFAULT_BENCHMARK_NAMES) {
  if (!BENCHMARK_NAMES.includes(name))
    throw new Error(`The benchmark name must be one of ${BENCHMARK_NAMES.join(", ")}; got "${name}".`);
  const directory = mkdtempSync(join(tmpdir(), "triptych-bench-"));
  process.env.TRIPTYCH_HOME = directory;
  try {
    const { default: runBenchmark } = (await import(`./${name}.ts`)) as { default: Benchmark };
    await runBenchmark(directory, flags);
  } finally {
    rmSync(directory, { recursive: true });
  }
}
