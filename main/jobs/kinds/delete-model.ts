import { z } from "zod";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const deleteModelJob = defineJob({
  schema: z.object({ name: z.string() }),
  screen: "deploy",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { deleteModel } = await import("../../deployment/registry/lifecycle.ts");
    return ({ name }, { study }) => deleteModel(study, name);
  },
  formatResult: ({ name, wasActive }: { name: string; wasActive: boolean }) => [
    `Deleted ${name}. Its lists are kept.${wasActive ? " No model is active now." : ""}`,
  ],
});
