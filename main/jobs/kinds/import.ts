import { formatImportResult } from "../../ingest/import-messages.ts";
import { ImportOptions } from "../../ingest/import-options.ts";
import { redactImportResult } from "../../ingest/import-result.ts";
import { importOptionsSerializer } from "../../ingest/ingest-serializers.ts";
import { defineJob, hasSameOptions } from "../definition.ts";

export const importJob = defineJob({
  schema: ImportOptions,
  screen: "import",
  getPaths: ({ paths }) => paths,
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: importOptionsSerializer,
    persistsFailure: false,
    supersedes: (later, earlier) => hasSameOptions(later.paths, earlier.paths),
  },
  audit: { successWriter: "worker", redactsFailure: true, redactResult: redactImportResult },
  async loadHandler() {
    const { importIntoStudy } = await import("../../maintenance/study-import.ts");
    const { createImportRecoder } = await import("../../deployment/drops/import-recoder.ts");
    const { createTableObserver } = await import("../../deployment/drops/row-observer.ts");
    return (options, { study, progress }) =>
      importIntoStudy(
        study,
        options,
        progress,
        createTableObserver(options.mappings, [createImportRecoder(study.db)], options),
      );
  },
  // Early collection frees each chunk's buffers soon, which keeps memory flat. A smaller initial heap would be collected
  // constantly, and parallel scavenging would compete with the encrypting thread for its core.
  nodeFlags: [
    "--max-semi-space-size=16",
    "--no-parallel-scavenge",
    "--heap-growing-percent=30",
    "--initial-old-space-size=96",
  ],
  formatResult: formatImportResult,
});
