// Applies the user's answers to a table's mapping. The renderer imports this file, so it loads no Node module.
import type { MappingAnswers, TableMapping } from "../import-options.ts";
import { findHeaderColumn, isDiagnosisColumnName, listMappedColumns } from "./columns.ts";
import { DATE_FIELDS, type ImportField } from "./fields.ts";
import { inferTableKind } from "./table-kind.ts";

/** Returns `mapping` with `role` as the only role of `column`. */
export function assignRole(mapping: TableMapping, column: string, role: ImportField | "unused"): TableMapping {
  const excludeColumn = (names: string[] = []) => names.filter((name) => name !== column);
  const columns: TableMapping["columns"] = Object.fromEntries(
    Object.entries(mapping.columns).filter(([, name]) => name !== column),
  );
  const extraCodeColumns = excludeColumn(mapping.extraCodeColumns ?? mapping.header.filter(isDiagnosisColumnName));
  const ignoredColumns = mapping.ignoredColumns && excludeColumn(mapping.ignoredColumns);
  if (role === "unused") ignoredColumns?.push(column);
  else columns[role] = column;
  // Extra code columns need a main one, so the first of them is promoted.
  if (mapping.columns.codes && !columns.codes && extraCodeColumns.length > 0) columns.codes = extraCodeColumns.shift();
  const customColumns = mapping.customColumns && excludeColumn(mapping.customColumns);
  return { ...mapping, columns, extraCodeColumns, ignoredColumns, customColumns };
}

/** Returns the name by which an answer refers to the column of one file only. */
export function qualifyColumn(fileName: string, column: string): string {
  return `${fileName}:${column}`;
}

/** Returns `mapping` itself if no answer concerns its table. `fileName` has no directories. */
export function applyAnswers(mapping: TableMapping, answers: MappingAnswers, fileName: string): TableMapping {
  const filePrefix = qualifyColumn(fileName, "");
  const selectAnswers = <Answer>(answersByColumn: Record<string, Answer> = {}) =>
    Object.entries(answersByColumn).flatMap(([name, answer]): [column: string, answer: Answer][] => {
      const column = findHeaderColumn(
        mapping.header,
        name.startsWith(filePrefix) ? name.slice(filePrefix.length) : name,
      );
      return column === undefined ? [] : [[column, answer]];
    });

  let answered = mapping;
  for (const [column, role] of selectAnswers(answers.columnRole)) answered = assignRole(answered, column, role);
  const hasInferredKind = [mapping.inferredKind, inferTableKind(mapping.columns, fileName)].includes(mapping.kind);
  const answeredKind = inferTableKind(answered.columns, fileName);
  // A table that has one of its two dates so far must not count as left out.
  if (answered !== mapping && hasInferredKind && answeredKind !== "unused") answered.kind = answeredKind;

  for (const [column, meanings] of selectAnswers(answers.codeMeaning)) {
    const { valueMeanings } = answered;
    const columnMeanings = { ...valueMeanings?.[column], ...meanings };
    answered = { ...answered, valueMeanings: { ...valueMeanings, [column]: columnMeanings } };
  }
  for (const [column, listId] of selectAnswers(answers.codeList))
    answered = { ...answered, codeLists: { ...answered.codeLists, [column]: listId } };

  const customColumns = (answers.customColumn ?? []).flatMap((name) => findHeaderColumn(mapping.header, name) ?? []);
  if (customColumns.length > 0)
    answered = { ...answered, customColumns: [...new Set([...(answered.customColumns ?? []), ...customColumns])] };

  const { dayOrigin, noteRows, noteWidth } = answers;
  const hasDates = listMappedColumns(answered).some(([field]) => DATE_FIELDS.includes(field));
  if (dayOrigin && hasDates) answered = { ...answered, dayOrigin };
  if ((noteRows || noteWidth) && answered.kind === "notes" && answered.columns.line)
    answered = { ...answered, noteRows, noteWidth };
  return answered;
}
