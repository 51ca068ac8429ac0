import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import type { PatientRemovalRequest } from "./patient-removal.ts";

export const removePatientOptionsSerializer = defineSerializer({
  name: "remove options",
  schema: z.object({ patient: z.string(), deleteFrozen: z.boolean().optional() }),
  serialize: ({ patient, deleteFrozen }: PatientRemovalRequest) => ({ patient, deleteFrozen }),
  deserialize: (stored) => stored,
});

export const pendingErasureSerializer = definePlainSerializer("pending erasure", z.string());
