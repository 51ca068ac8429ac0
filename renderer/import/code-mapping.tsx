import type { TableMapping } from "../../main/ingest/import-options.ts";
import type { FileGroupPreview } from "../../main/ingest/import-preview.ts";
import { CODE_MEANINGS, type CodeMeaning } from "../../main/ingest/mapping/code-meanings.ts";
import { isDispositionField } from "../../main/ingest/mapping/value-meanings.ts";
import type { CodedColumnPreview } from "../../main/ingest/parsing/coded-values.ts";
import { formatCount } from "../../main/lib/format.ts";
import { Alert } from "../components/alert.tsx";
import { Button, Checkbox } from "../components/controls.tsx";
import { Collapsible } from "../components/layout.tsx";
import { formatTruncatedList } from "../lib/lists.ts";
import { ValueMeaningFields } from "./value-meanings.tsx";

/** The values of the class column, for one meaning. */
type CodeList = FileGroupPreview["codes"][number];
type CodeValue = CodeList["values"][number];

const MAX_LISTED_CLASSES = 20;
const MAX_LISTED_VALUES = 40;

/** Returns the encounter classes that neither the engine nor the user has classified as inpatient or not. */
export function listUnclassifiedClasses({ codes, mapping }: FileGroupPreview): CodeValue[] {
  const classified = [...(mapping.codes?.inpatient ?? []), ...(mapping.codes?.not_inpatient ?? [])];
  return codes.flatMap(({ values }) =>
    values.filter(({ value, hasMeaning }) => hasMeaning === null && !classified.includes(value)),
  );
}

/** `mapping` takes precedence over the preview's `hasMeaning`, so that an edit shows before the files have been re-read. */
function isCodeChecked({ codes }: TableMapping, meaning: CodeMeaning, { value, hasMeaning }: CodeValue): boolean {
  if (codes?.[meaning]?.includes(value)) return true;
  if (hasMeaning !== true) return false;
  // A list of inpatient classes extends the defaults, whereas any other list replaces them.
  return meaning === "inpatient" ? !codes?.not_inpatient?.includes(value) : !codes?.[meaning];
}

/**
 * Returns `mapping` with an explicit decision for each value in the list: only those for which `isChecked` is true have its meaning.
 * A class that first appears in a later file is still unclassified.
 */
function classifyCodes(
  mapping: TableMapping,
  { meaning, values }: CodeList,
  isChecked: (code: CodeValue) => boolean,
): TableMapping {
  const replaceListedValues = (key: CodeMeaning, selected: CodeValue[]) => [
    ...(mapping.codes?.[key] ?? []).filter((saved) => !values.some(({ value }) => value === saved)),
    ...selected.map(({ value }) => value),
  ];
  const codes = { ...mapping.codes, [meaning]: replaceListedValues(meaning, values.filter(isChecked)) };
  if (meaning === "inpatient") {
    const unchecked = values.filter((code) => !isChecked(code));
    codes.not_inpatient = replaceListedValues("not_inpatient", unchecked);
  }
  return { ...mapping, codes };
}

interface CodeFieldsetProps {
  mapping: TableMapping;
  codeList: CodeList;
  onChange: (mapping: TableMapping) => void;
}

function CodeFieldset({ mapping, codeList, onChange }: CodeFieldsetProps) {
  const { title } = CODE_MEANINGS[codeList.meaning];
  const isChecked = (code: CodeValue) => isCodeChecked(mapping, codeList.meaning, code);
  const toggleCode = (toggled: CodeValue, checked: boolean) =>
    onChange(classifyCodes(mapping, codeList, (code) => (code === toggled ? checked : isChecked(code))));
  return (
    <fieldset className="inline option-row">
      <legend>
        Values of {mapping.columns.class} that mean “{title.toLowerCase()}”
      </legend>
      {codeList.values.map((code) => (
        <Checkbox
          key={code.value}
          label={`${code.value} (${code.rowCount.toLocaleString("en-US")})`}
          checked={isChecked(code)}
          onChange={(checked) => toggleCode(code, checked)}
        />
      ))}
    </fieldset>
  );
}

interface CodedColumnFieldsProps {
  mapping: TableMapping;
  codedColumn: CodedColumnPreview;
  onChange: (mapping: TableMapping) => void;
}

function CodedColumnFields({ mapping, codedColumn, onChange }: CodedColumnFieldsProps) {
  const { column, field, codeListTitle, values } = codedColumn;
  const userMeanings = mapping.valueMeanings?.[column] ?? {};
  return (
    <ValueMeaningFields
      legend={`Values of ${column}${codeListTitle ? ` (${codeListTitle})` : ""}`}
      field={field}
      values={values.slice(0, MAX_LISTED_VALUES).map(({ value, rowCount, meaning }) => ({
        value,
        label: `${value} (${rowCount.toLocaleString("en-US")})`,
        meaning: Object.hasOwn(userMeanings, value) ? userMeanings[value]! : meaning,
      }))}
      onChange={(value, meaning) =>
        onChange({
          ...mapping,
          valueMeanings: { ...mapping.valueMeanings, [column]: { ...userMeanings, [value]: meaning } },
        })
      }
    />
  );
}

/** Lets the user say what the site's coded values mean. */
export function CodeMapping({
  group,
  onChange,
}: {
  group: FileGroupPreview;
  onChange: (mapping: TableMapping) => void;
}) {
  const { mapping, codes, codedColumns, questions } = group;
  const unclassifiedLabels = listUnclassifiedClasses(group).map(
    ({ value, rowCount }) => `“${value}” (${formatCount(rowCount, "row")})`,
  );
  const confirmCheckedClasses = () => {
    const classList = codes.find(({ meaning }) => meaning === "inpatient");
    if (classList) onChange(classifyCodes(mapping, classList, (code) => isCodeChecked(mapping, "inpatient", code)));
  };
  const classFieldsets = codes.map((codeList) => ({
    affectsLabels: codeList.meaning === "inpatient",
    element: <CodeFieldset key={codeList.meaning} mapping={mapping} codeList={codeList} onChange={onChange} />,
  }));
  // A column with an open question is edited in that question's card.
  const columnFieldsets = codedColumns
    .filter(({ column, values }) => values.length > 0 && !questions.some((question) => question.column === column))
    .map((codedColumn) => ({
      affectsLabels: isDispositionField(codedColumn.field),
      element: (
        <CodedColumnFields key={codedColumn.field} mapping={mapping} codedColumn={codedColumn} onChange={onChange} />
      ),
    }));
  const selectFieldsets = (affectsLabels: boolean) =>
    [...classFieldsets, ...columnFieldsets].flatMap((fieldset) =>
      fieldset.affectsLabels === affectsLabels ? [fieldset.element] : [],
    );
  const collapsed = selectFieldsets(false);
  return (
    <>
      {unclassifiedLabels.length > 0 && (
        <Alert severity="warning" action={<Button onClick={confirmCheckedClasses}>None of these</Button>}>
          Unrecognized encounter class: {formatTruncatedList(unclassifiedLabels, MAX_LISTED_CLASSES)}. Select each value
          that means an inpatient stay.
        </Alert>
      )}
      {selectFieldsets(true)}
      {collapsed.length > 0 && <Collapsible title="Other codes">{collapsed}</Collapsible>}
    </>
  );
}
