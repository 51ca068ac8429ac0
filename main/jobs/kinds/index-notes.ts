import { z } from "zod";
import type { IndexNotesResult } from "../../ingest/import-result.ts";
import { formatCount } from "../../lib/format.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const indexNotesJob = defineJob({
  schema: z.object({}),
  screen: "notes",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { indexNotes } = await import("../../ingest/search-index.ts");
    return (_, { study, progress }) => indexNotes(study.db, progress);
  },
  formatResult: ({ indexedCount }: IndexNotesResult) => [`Indexed ${formatCount(indexedCount, "note")} for search.`],
  formatWindowResult: () => [],
});
