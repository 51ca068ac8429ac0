import { type EncounterDiagnosis, listEncounterDiagnoses } from "../formats/fhir-resources.ts";
import { readTables } from "../formats/read-tables.ts";
import type { TableReadOptions } from "../formats/source-table.ts";
import { toRejection } from "../import-issue.ts";
import type { SourceFile } from "../sources/source-files.ts";

/** Finds the Encounters that list a Condition, which can be in any JSON file of the import. The first lookup reads them all. */
export class FhirDiagnosisIndex {
  readonly #jsonFiles: SourceFile[];
  readonly #encoding: string | undefined;
  #diagnosesByConditionId: Map<string, EncounterDiagnosis[]> | undefined;

  constructor(sources: SourceFile[], encoding: string | undefined) {
    this.#jsonFiles = sources.filter(({ extension }) => extension.includes("json"));
    this.#encoding = encoding;
  }

  async #loadIndex(): Promise<Map<string, EncounterDiagnosis[]>> {
    const diagnoses: EncounterDiagnosis[] = [];
    const options: TableReadOptions = {
      encoding: this.#encoding,
      consumeFhirResource: (resource) => diagnoses.push(...listEncounterDiagnoses(resource)),
    };
    for (const source of this.#jsonFiles) {
      try {
        // Only a file that is not FHIR yields a table.
        for await (const _table of readTables(source, options)) break;
      } catch (error) {
        // This rethrows fatal errors. The import rejects an unreadable file when it reaches it.
        toRejection(error);
      }
    }
    return Map.groupBy(diagnoses, ({ conditionId }) => conditionId);
  }

  async find(conditionId: string): Promise<EncounterDiagnosis[] | undefined> {
    this.#diagnosesByConditionId ??= await this.#loadIndex();
    return this.#diagnosesByConditionId.get(conditionId);
  }
}
