import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { hashJson } from "../lib/hash.ts";
import type { Database } from "../storage/study.ts";
import { EXTRACTIVE, type SummarizeOptions } from "./options.ts";
import { Aspect, DEFAULT_PROMPTS, OPTIONAL_ASPECTS, Prompts, toAspectName } from "./prompts.ts";
import { serializeAspect } from "./summarize-serializers.ts";
import type { Summarizer } from "./summarizer.ts";
import {
  currentSummarySet,
  findAliasedConfigId,
  getOrCreateConfigId,
  listAspectConfigs,
  listHashedAspects,
  saveConfigAlias,
  type SummarySet,
} from "./summary-repository.ts";

/** Everything that is needed to summarize a note in the same way on another machine. */
export const SummaryConfig = z.object({
  summarizer: z.object({ name: z.string(), checksum: z.string(), isServer: z.boolean() }),
  maxTokens: z.int(),
  leadIn: z.string(),
  closing: z.string(),
  /** Each with the hash that keys its summaries. */
  aspects: z.array(Aspect.extend({ configHash: z.string() })),
});
export type SummaryConfig = z.infer<typeof SummaryConfig>;

/** Returns the job's prompts, or else the study's or the default ones, restricted to `options.aspects` if given. */
export function resolvePrompts(db: Database, options: SummarizeOptions): Prompts {
  const prompts = options.prompts ?? currentSummarySet.read(db)?.prompts ?? DEFAULT_PROMPTS;
  const availableAspects = [...prompts.aspects, ...DEFAULT_PROMPTS.aspects, ...OPTIONAL_ASPECTS];
  const aspects = [...new Set(options.aspects?.map(toAspectName))].map((requestedName) => {
    const aspect = availableAspects.find(({ name }) => toAspectName(name) === requestedName);
    if (aspect) return aspect;
    const availableNames = formatList(new Set(availableAspects.map(({ name }) => name)));
    throw new UserError(
      "invalid_argument",
      `There is no aspect "${requestedName}". Choose among ${availableNames}, or add it to the prompts (--prompts).`,
    );
  });
  return aspects.length > 0 ? Prompts.parse({ ...prompts, aspects }) : prompts;
}

/**
 * Hashes all that determines an extractive summary. The config hash also covers the instruction, which that summarizer
 * never reads, so this hash is an alias by which an edited instruction finds the same summaries, ratings and models.
 */
function hashExtractiveInputs(checksum: string, maxTokens: number, { name, sections, cues }: Aspect): string {
  return hashJson(checksum, maxTokens, name, sections, cues);
}

function saveExtractiveAliases(db: Database, summarySet: SummarySet): void {
  for (const { aspect, configId } of listAspectConfigs(summarySet))
    saveConfigAlias(db, hashExtractiveInputs(summarySet.checksum, summarySet.maxTokens, aspect), configId);
}

/** Registers a config id for each aspect, and returns the set. The study's current set does not change. */
export function createSummarySet(
  db: Database,
  { name, checksum, device }: Pick<Summarizer, "name" | "checksum" | "device">,
  options: SummarizeOptions,
  prompts: Prompts,
): SummarySet {
  const { maxTokens, server = null } = options;
  const summarizer = server ?? options.summarizer!;
  const previousSet = currentSummarySet.read(db);
  if (previousSet?.summarizer === EXTRACTIVE) saveExtractiveAliases(db, previousSet);
  const configIds = prompts.aspects.map((aspect) => {
    const aliasedId = findAliasedConfigId(db, hashExtractiveInputs(checksum, maxTokens, aspect));
    if (aliasedId !== undefined) return aliasedId;
    // Any change to the hashed values makes every site summarize all notes again.
    const prompt =
      summarizer === EXTRACTIVE ? serializeAspect(aspect) : [prompts.leadIn, prompts.closing, aspect.instruction];
    return getOrCreateConfigId(db, checksum, "greedy", maxTokens, aspect.name, prompt);
  });
  const elapsedSeconds = previousSet?.configIds.some((id) => configIds.includes(id)) ? previousSet.elapsedSeconds : 0;
  return { summarizer, server, name, checksum, device, maxTokens, prompts, configIds, elapsedSeconds };
}

/** Returns undefined if the study has no summaries. */
export function getCurrentSummaryConfig(db: Database): SummaryConfig | undefined {
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return undefined;
  const { name, checksum, server, maxTokens, prompts } = summarySet;
  return {
    summarizer: { name, checksum, isServer: server !== null },
    maxTokens,
    leadIn: prompts.leadIn,
    closing: prompts.closing,
    aspects: listHashedAspects(db, summarySet),
  };
}
