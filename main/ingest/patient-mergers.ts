import type { Database } from "../storage/study.ts";
import { listMergerPairs, type MergerPair } from "./repositories/patient-repository.ts";

/** Groups the IDs of each merged patient, and chooses the one that survives. */
export class PatientMergers {
  /** The IDs of one patient share one array. */
  readonly #aliases = new Map<string, string[]>();
  readonly #survivingIds = new Map<string, string>();

  static load(db: Database): PatientMergers {
    return new PatientMergers(listMergerPairs(db));
  }

  constructor(pairs: MergerPair[]) {
    for (const [oldId, newId] of pairs) this.#joinGroups(oldId, newId);
    const retiredIds = new Set(pairs.map(([oldId]) => oldId));
    for (const aliases of new Set(this.#aliases.values())) {
      aliases.sort();
      // Mergers can fork or form a cycle. The first ID in sort order then survives.
      const survivingId = aliases.find((id) => !retiredIds.has(id)) ?? aliases[0]!;
      for (const id of aliases) this.#survivingIds.set(id, survivingId);
    }
  }

  /** Union by size: moves the smaller group's IDs into the larger group. */
  #joinGroups(firstId: string, secondId: string): void {
    const first = this.#aliases.getOrInsert(firstId, [firstId]);
    const second = this.#aliases.getOrInsert(secondId, [secondId]);
    if (first === second) return;
    const larger = first.length > second.length ? first : second;
    const smaller = larger === first ? second : first;
    for (const id of smaller) {
      larger.push(id);
      this.#aliases.set(id, larger);
    }
  }

  get hasMergers(): boolean {
    return this.#aliases.size > 0;
  }

  /** Returns every ID of the patient, including `patientId`. */
  getAliases(patientId: string): string[] {
    return this.#aliases.get(patientId) ?? [patientId];
  }

  getSurvivingId(patientId: string): string {
    return this.#survivingIds.get(patientId) ?? patientId;
  }
}
