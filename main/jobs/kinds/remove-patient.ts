import { z } from "zod";
import { removePatientOptionsSerializer } from "../../maintenance/maintenance-serializers.ts";
import { formatPatientRemoval, type PatientRemovalResult } from "../../maintenance/patient-removal-result.ts";
import { defineJob, hasSameOptions } from "../definition.ts";

const RemovePatientOptions = z.object({ patient: z.string().min(1), deleteFrozen: z.boolean().optional() });

export const removePatientJob = defineJob({
  schema: RemovePatientOptions,
  screen: "notes",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: {
    serializer: removePatientOptionsSerializer,
    persistsFailure: false,
    supersedes: hasSameOptions,
  },
  audit: { successWriter: "handler", redactsFailure: true },
  async loadHandler() {
    const { removePatient } = await import("../../maintenance/patient-removal.ts");
    return (options, { study, progress }) => removePatient(study, options, progress);
  },
  formatResult: (result: PatientRemovalResult) => [formatPatientRemoval(result)],
});
