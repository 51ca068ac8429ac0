import type { ReceiveResult } from "../../deployment/exchange/receive.ts";
import { ReceiveOptions } from "../../deployment/registry/options.ts";
import { describeChecksum } from "../../report/deployment/export-notices.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const receiveModelJob = defineJob({
  schema: ReceiveOptions,
  screen: "deploy",
  getPaths: ({ path }) => [path],
  secretFields: ["passphrase"],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { receiveModel } = await import("../../deployment/exchange/receive.ts");
    return (options, { study, progress }) => receiveModel(study, options, progress);
  },
  formatResult: ({ name, date, checksum, isActive }: ReceiveResult) => [
    `Received ${name}, frozen on ${date}. ${describeChecksum(checksum)}`,
    `${isActive ? "It is the active model" : "It is not active"}. Validate it on your own stays before you rely on it.`,
  ],
});
