import type { SendResult } from "../../deployment/exchange/send.ts";
import { SendOptions } from "../../deployment/registry/options.ts";
import { describeChecksum, describeExport } from "../../report/deployment/export-notices.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const sendModelJob = defineJob({
  schema: SendOptions,
  screen: "deploy",
  getPaths: ({ out }) => [out],
  secretFields: ["passphrase"],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { sendModel } = await import("../../deployment/exchange/send.ts");
    return (options, { study, progress }) => sendModel(study, options, progress);
  },
  formatResult(result: SendResult, { out }) {
    const { contents, warnings } = describeExport(result);
    return [
      `Wrote ${result.name} to ${out}. ${describeChecksum(result.checksum)} Send the passphrase separately from the file.`,
      contents,
      ...warnings,
    ];
  },
});
