import type { Database } from "../../storage/study.ts";
import { createCellRewriter, listCodedColumns } from "./coded-columns.ts";
import type { RowObserver } from "./row-observer.ts";
import { getValueKey, valueAnswersSetting } from "./value-vocabulary.ts";

/** The observer makes an import read recoded values as the drops do, so that a later model is trained on what it will score. */
export function createImportRecoder(db: Database): RowObserver {
  const answers = valueAnswersSetting.read(db) ?? [];
  const knownValues = new Map(answers.map((answer) => [getValueKey(answer), answer.knownValue]));
  return {
    observeTable(mapping) {
      const columns = listCodedColumns(mapping).filter(({ field }) => answers.some((answer) => answer.field === field));
      return createCellRewriter(
        columns,
        ({ field }, value) => knownValues.get(getValueKey({ field, value })) ?? undefined,
      );
    },
  };
}
