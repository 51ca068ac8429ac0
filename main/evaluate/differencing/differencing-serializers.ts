import { z } from "zod";
import { defineSerializer } from "../../lib/serializer.ts";
import type { CountGroup } from "./count-groups.ts";

/** `export_counts.value`. Each of a group's `stays` is an index into `patients`, which the repository reads in SQL. */
export const countGroupsSerializer = defineSerializer({
  name: "count groups",
  schema: z.object({
    patients: z.array(z.string()),
    groups: z.array(z.object({ name: z.string(), scope: z.string().optional(), stays: z.array(z.number()) })),
  }),
  serialize(groups: CountGroup[]) {
    const indexByPatient = new Map<string, number>();
    const storedGroups = groups.map(({ patientIds, ...group }) => ({
      ...group,
      stays: patientIds.map((patientId) => indexByPatient.getOrInsert(patientId, indexByPatient.size)),
    }));
    return { patients: [...indexByPatient.keys()], groups: storedGroups };
  },
  deserialize: ({ patients, groups }) =>
    groups.map(({ stays, ...group }) => ({ ...group, patientIds: stays.map((index) => patients[index]!) })),
});
