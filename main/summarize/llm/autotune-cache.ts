// Keeps autotuning results between jobs. The file is only a cache: one that cannot be read or written causes no error.
import { join } from "node:path";
import { z } from "zod";
import { ignoreExpectedErrors } from "../../lib/errors.ts";
import { ensureDirectory, writeFileAtomic } from "../../lib/file-system.ts";
import { hashJson } from "../../lib/hash.ts";
import { readJsonFile } from "../../lib/json-file.ts";
import { getAppDataDirectory } from "../../lib/paths.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { autotuneCacheSerializer } from "../summarize-serializers.ts";
import { autotune } from "./autotune.ts";
import type { BatchingConfig } from "./batching-config.ts";
import type { ConfigEstimate, RequestProfile } from "./cost-model.ts";
import type { LanguageModel } from "./language-model.ts";

function getCachePath(): string {
  return join(getAppDataDirectory(), "layouts.json");
}

async function readCache(): Promise<Record<string, BatchingConfig>> {
  try {
    return autotuneCacheSerializer.deserialize(await readJsonFile(getCachePath(), z.unknown()));
  } catch {
    return {};
  }
}

/** Prefix lengths are bucketed by powers of two, within which the best config stays the same. */
function computeCacheKey({ environmentHash }: LanguageModel, profile: RequestProfile): string {
  return hashJson(environmentHash, profile.suffixLengths.length, Math.floor(Math.log2(profile.sharedPrefixLength)));
}

/** Returns the config that autotuning last selected for this model, machine and request profile. */
export async function findCachedConfig(
  model: LanguageModel,
  profile: RequestProfile,
): Promise<BatchingConfig | undefined> {
  return (await readCache())[computeCacheKey(model, profile)];
}

/** Runs `autotune`, and caches the best config once the model file is verified. `estimates` are sorted best first. */
export async function autotuneAndCache(
  model: LanguageModel,
  profile: RequestProfile,
  progress: ProgressReporter,
): Promise<{ best: ConfigEstimate; estimates: ConfigEstimate[] }> {
  const estimates = await autotune(model, profile, progress);
  const best = estimates[0]!;
  await model.verified;
  const configs = { ...(await readCache()), [computeCacheKey(model, profile)]: best.config };
  ignoreExpectedErrors(() => {
    ensureDirectory(getAppDataDirectory());
    writeFileAtomic(getCachePath(), [JSON.stringify(autotuneCacheSerializer.serialize(configs), null, 2)]);
  });
  return { best, estimates };
}
