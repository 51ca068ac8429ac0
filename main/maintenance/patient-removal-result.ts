// Separate from patient-removal.ts, so that the job definition can format a result without loading every stage.
import type { RefreezeOffer } from "../deployment/registry/refreeze-plan.ts";
import { formatCount, formatList } from "../lib/format.ts";

export type PatientRemovalResult =
  | {
      status: "removed";
      noteCount: number;
      encounterCount: number;
      runCount: number;
      frozenModelNames: string[];
      refreezeOffer: RefreezeOffer | null;
    }
  /** An interrupted job had already deleted the rows, and logged `auditDetail`. This job only erased the files. */
  | { status: "resumed"; auditDetail: string };

/** The text never contains the patient's id, because it is also the audit entry. */
export function formatPatientRemoval(result: PatientRemovalResult): string {
  if (result.status === "resumed") return result.auditDetail;
  const { noteCount, encounterCount, runCount, frozenModelNames, refreezeOffer } = result;
  const summary =
    `Removed the patient, with ${formatCount(noteCount, "note")}, ${formatCount(encounterCount, "encounter")}, ` +
    `their summaries and ${formatCount(runCount, "training run")}. Later imports will exclude them.`;
  if (frozenModelNames.length === 0) return summary;
  const deletion = `${summary} Deleted the frozen models that were trained on them: ${formatList(frozenModelNames)}.`;
  if (!refreezeOffer) return deletion;
  return `${deletion} No model is active now. To build ${refreezeOffer.name} again without this patient, use the Deploy screen or \`triptych refreeze\`.`;
}
