// Times the bootstrap confidence intervals against scikit-learn's metrics.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { computePercentileInterval, bootstrapMetrics } from "../../main/evaluate/bootstrap.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";
import { type BenchmarkFlags, printComparison, runPeerScript, measureSeconds } from "./measure.ts";

export default async function benchmarkBootstrap(directory: string, flags: BenchmarkFlags): Promise<void> {
  const scoresPath = join(directory, "scores.json");
  for (const noteCount of flags.notes ? [Number(flags.notes)] : [2600, 26_000]) {
    const random = new SeededRandom("bench");
    const labels = Uint8Array.from({ length: noteCount }, () => Number(random.nextBoolean(0.3)));
    const probabilities = Float64Array.from(labels, (label) => sigmoid(label - 1 + random.nextGaussian()));
    const triptychSeconds = await measureSeconds(() => {
      const candidate = { model: "any", input: "full", runs: [{ probabilities, risks: undefined }] };
      const [replicates] = bootstrapMetrics({ labels, patientIndices: Int32Array.from(labels.keys()) }, [candidate]);
      return Object.values(replicates!).map(computePercentileInterval);
    });
    writeFileSync(scoresPath, JSON.stringify([[...labels], [...probabilities]]));
    printComparison(`2,000 resamples of ${noteCount} notes`, triptychSeconds, {
      "scikit-learn": runPeerScript("sklearn_bootstrap.py", scoresPath).seconds,
    });
  }
}
