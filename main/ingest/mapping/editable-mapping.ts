// The renderer imports this file, so it loads no Node module.
import { LISTED_VALUE_MEANINGS, type TableMapping } from "../import-options.ts";
import type { FileGroupPreview } from "../import-preview.ts";
import type { ObservedCode } from "../parsing/encounter-classes.ts";
import { findWordMeaning, listFieldMeanings } from "./value-meanings.ts";

function selectValues(codes: ObservedCode[], hasMeaning: ObservedCode["hasMeaning"]): string[] {
  return codes.filter((code) => code.hasMeaning === hasMeaning).map(({ value }) => value);
}

/** Returns the group's mapping with the observed classes and dispositions listed explicitly, so that the user can edit the lists. */
export function buildEditableMapping({ mapping, codes, codedColumns }: FileGroupPreview): TableMapping {
  const codeLists: NonNullable<TableMapping["codes"]> = { ...mapping.codes };
  const addValues = (meaning: keyof typeof codeLists, values: string[]) => {
    codeLists[meaning] = [...new Set([...(codeLists[meaning] ?? []), ...values])];
  };
  for (const { meaning, values } of codes) addValues(meaning, selectValues(values, true));
  // A code can mean something else in another column, so only words are listed for the whole table.
  for (const { field, values } of codedColumns) {
    for (const meaning of LISTED_VALUE_MEANINGS.filter((listed) => listFieldMeanings(field).includes(listed))) {
      const words = values.filter(
        (observed) => observed.meaning === meaning && findWordMeaning(field, observed.value) === meaning,
      );
      addValues(
        meaning,
        words.map(({ value }) => value),
      );
    }
  }
  const classCodes = codes.find(({ meaning }) => meaning === "inpatient")?.values;
  if (classCodes) addValues("not_inpatient", selectValues(classCodes, false));
  return { ...mapping, codes: codeLists, unclassifiedValues: classCodes && selectValues(classCodes, null) };
}
