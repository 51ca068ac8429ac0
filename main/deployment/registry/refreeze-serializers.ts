import { z } from "zod";
import { deserializeCohortRules, StoredCohortRules, serializeCohortRules } from "../../cohort/cohort-serializers.ts";
import { defineSerializer } from "../../lib/serializer.ts";
import type { RefreezeOptions } from "./options.ts";
import type { RefreezePlan } from "./refreeze-plan.ts";

/** The "refreeze plan" setting. */
export const refreezePlanSerializer = defineSerializer({
  name: "refreeze plan",
  schema: z.object({
    name: z.string(),
    cohortRules: StoredCohortRules,
    ancestorUuids: z.array(z.uuid()),
    steps: z.array(
      z.object({
        family: z.string(),
        pretrained: z.object({ name: z.string(), checksum: z.string() }).nullable(),
        options: z.record(z.string(), z.union([z.number(), z.string(), z.boolean()])),
        inputs: z.array(z.string()),
      }),
    ),
    siteChoices: z.array(z.object({ site: z.string(), model: z.string(), input: z.string() })),
  }),
  serialize: (plan: RefreezePlan) => ({ ...plan, cohortRules: serializeCohortRules(plan.cohortRules) }),
  deserialize: (stored): RefreezePlan => ({ ...stored, cohortRules: deserializeCohortRules(stored.cohortRules) }),
});

export const refreezeOptionsSerializer = defineSerializer({
  name: "refreeze options",
  schema: z.object({
    summarizer: z.string().optional(),
    server: z.string().optional(),
    name: z.string().optional(),
    encoder: z.string().optional(),
  }),
  serialize: (options: RefreezeOptions) => options,
  deserialize: (stored) => stored,
});
