import { undoDropOptionsSerializer } from "../../deployment/drops/drop-serializers.ts";
import { UndoDropOptions } from "../../deployment/drops/options.ts";
import type { UndoDropResult } from "../../deployment/drops/undo-drop.ts";
import { DEFAULT_AUDIT_POLICY, defineJob, hasSameOptions } from "../definition.ts";

export function formatUndoDropResult({ listNumber, laterListNumbers }: UndoDropResult): string[] {
  const sentences = [`Deleted list ${listNumber}, and removed its admissions from the history.`];
  if (laterListNumbers.length === 0) return sentences;
  const [firstNumber] = laterListNumbers;
  const subject = laterListNumbers.length === 1 ? `List ${firstNumber} keeps` : `The lists from ${firstNumber} on keep`;
  return [...sentences, `${subject} the risks that were computed with them.`];
}

export const undoDropJob = defineJob({
  schema: UndoDropOptions,
  screen: "score",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: undoDropOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { undoDrop } = await import("../../deployment/drops/undo-drop.ts");
    const { lastMonitoring } = await import("../../report/deployment/saved-reports.ts");
    return ({ listNumber }, { study: { db } }) => {
      const result = undoDrop(db, listNumber);
      lastMonitoring.remove(db);
      return result;
    };
  },
  formatResult: formatUndoDropResult,
});
