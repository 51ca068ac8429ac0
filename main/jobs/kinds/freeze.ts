import { freezeOptionsSerializer } from "../../deployment/options-serializers.ts";
import type { FreezeResult } from "../../deployment/registry/lifecycle.ts";
import { FreezeOptions } from "../../deployment/registry/options.ts";
import { formatList } from "../../lib/format.ts";
import { formatSiteTitle } from "../../report/titles.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

export function formatFreezeResult({ name, models }: FreezeResult): string[] {
  const descriptions = models.map(({ title, sites }) => `${title} (${formatList(sites.map(formatSiteTitle))})`);
  return [`Froze and activated ${name}: ${descriptions.join("; ")}.`];
}

export const freezeJob = defineJob({
  schema: FreezeOptions,
  screen: "deploy",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: freezeOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { freezeModel } = await import("../../deployment/registry/lifecycle.ts");
    return (options, { study, progress }) => freezeModel(study, options, progress);
  },
  formatResult: formatFreezeResult,
});
