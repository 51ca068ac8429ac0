import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import type { TableMapping } from "../import-options.ts";
import { savedMappingsSerializer } from "../ingest-serializers.ts";
import { getMappingKey, isSameHeader } from "./columns.ts";

/** The user's mappings, latest first. The window offers them again for tables with the same header. */
export const savedMappingsSetting = defineSetting("mappings", savedMappingsSerializer);

/** Adds `mappings`, and replaces any earlier mapping for the same tables. */
export function saveMappings(db: Database, mappings: TableMapping[] = []): void {
  const latestByKey = new Map<string, TableMapping>();
  for (const mapping of [...mappings, ...(savedMappingsSetting.read(db) ?? [])])
    latestByKey.getOrInsert(getMappingKey(mapping), mapping);
  savedMappingsSetting.write(db, [...latestByKey.values()]);
}

/** Returns the mappings that earlier answers have produced, which an import without mappings reuses. */
export function listAnsweredMappings(db: Database): TableMapping[] {
  return (savedMappingsSetting.read(db) ?? []).filter(({ isFromAnswers }) => isFromAnswers);
}

/** Gives each mapping without `valueMeanings` those of the study's mapping for the same tables, so that a new value is asked about. */
export function inheritValueMeanings(db: Database, mappings: TableMapping[] | undefined): TableMapping[] | undefined {
  const savedMappings = savedMappingsSetting.read(db) ?? [];
  return mappings?.map((mapping) => {
    const saved = savedMappings.find(
      ({ header, kind }) => kind === mapping.kind && isSameHeader(header, mapping.header),
    );
    // An edit of the mapping's own lists overrides what the study has recorded.
    const isListed = (value: string) => Object.values(mapping.codes ?? {}).some((values) => values.includes(value));
    const inherited = Object.entries(saved?.valueMeanings ?? {}).map(
      ([column, meanings]) =>
        [column, Object.fromEntries(Object.entries(meanings).filter(([value]) => !isListed(value)))] as const,
    );
    return { ...mapping, valueMeanings: mapping.valueMeanings ?? Object.fromEntries(inherited) };
  });
}
