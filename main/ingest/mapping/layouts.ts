// The known source systems, whose tables, columns and code lists are described in resources/layouts.
import { z } from "zod";
import australia from "../../../resources/layouts/australia.json" with { type: "json" };
import cerner from "../../../resources/layouts/cerner.json" with { type: "json" };
import epicCaboodle from "../../../resources/layouts/epic-caboodle.json" with { type: "json" };
import epicClarity from "../../../resources/layouts/epic-clarity.json" with { type: "json" };
import i2b2 from "../../../resources/layouts/i2b2.json" with { type: "json" };
import medicare from "../../../resources/layouts/medicare.json" with { type: "json" };
import mimic from "../../../resources/layouts/mimic.json" with { type: "json" };
import nhs from "../../../resources/layouts/nhs.json" with { type: "json" };
import omop from "../../../resources/layouts/omop.json" with { type: "json" };
import pcornet from "../../../resources/layouts/pcornet.json" with { type: "json" };
import redcap from "../../../resources/layouts/redcap.json" with { type: "json" };
import rpdr from "../../../resources/layouts/rpdr.json" with { type: "json" };
import synthea from "../../../resources/layouts/synthea.json" with { type: "json" };
import tuva from "../../../resources/layouts/tuva.json" with { type: "json" };
import { IMPORT_FIELD_NAMES, TABLE_KIND_NAMES } from "./fields.ts";
import { VALUE_MEANING_NAMES } from "./value-meanings.ts";

/** Each field's column names, best match first. */
const ColumnNamesByField = z.partialRecord(z.enum(IMPORT_FIELD_NAMES), z.array(z.string()));

const LayoutTable = z.strictObject({
  name: z.string(),
  kind: z.enum(TABLE_KIND_NAMES),
  /** Names that only this source uses, so that any one of them identifies it. */
  columns: ColumnNamesByField,
  /** Names that other sources use too. They apply only beside one of `columns`. */
  commonColumns: ColumnNamesByField.default({}),
});

const CodeList = z.strictObject({
  /** The value of `--code-list`. */
  id: z.string(),
  title: z.string(),
  field: z.enum(["disposition", "admission_type"]),
  /** The column names that identify this list. No other list is applied to such a column. */
  columns: z.array(z.string()),
  /** Whether a column with a standard name, such as `discharge_disposition`, can hold this list. */
  appliesToStandardNames: z.boolean().default(false),
  codes: z.partialRecord(z.enum(VALUE_MEANING_NAMES), z.array(z.string())),
});
export type CodeList = z.infer<typeof CodeList>;

const SourceLayout = z.strictObject({
  title: z.string(),
  tables: z.array(LayoutTable),
  codeLists: z.array(CodeList).default([]),
});

export const SOURCE_LAYOUTS = z
  .array(SourceLayout)
  .parse([
    australia,
    cerner,
    epicCaboodle,
    epicClarity,
    i2b2,
    medicare,
    mimic,
    nhs,
    omop,
    pcornet,
    redcap,
    rpdr,
    synthea,
    tuva,
  ]);

export const CODE_LISTS = SOURCE_LAYOUTS.flatMap(({ codeLists }) => codeLists);
export const CODE_LIST_IDS = CODE_LISTS.map(({ id }) => id);
