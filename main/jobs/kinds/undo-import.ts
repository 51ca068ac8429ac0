import { formatUndoResult } from "../../ingest/import-messages.ts";
import { UndoImportOptions } from "../../ingest/import-options.ts";
import { undoImportOptionsSerializer } from "../../ingest/ingest-serializers.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

export const undoImportJob = defineJob({
  schema: UndoImportOptions,
  screen: "import",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: undoImportOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { undoImport } = await import("../../ingest/undo-import.ts");
    return ({ importNumber }, { study }) => undoImport(study.db, importNumber);
  },
  formatResult: formatUndoResult,
});
