import { z } from "zod";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const activateModelJob = defineJob({
  schema: z.object({ name: z.string() }),
  screen: "deploy",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { activateModel } = await import("../../deployment/registry/lifecycle.ts");
    return ({ name }, { study }) => activateModel(study, name);
  },
  formatResult: ({ name }: { name: string }) => [`${name} is the active model.`],
});
