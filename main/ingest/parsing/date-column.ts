import type { Timestamp } from "../../lib/calendar.ts";
import { UserError } from "../../lib/errors.ts";
import { formatCount } from "../../lib/format.ts";
import { formatSourceLocation, RecordRejectedError, type SourceLocation } from "../import-issue.ts";
import type { DateOrder } from "../import-options.ts";
import { isExcelSerial, parseDate } from "./dates.ts";

/** This many cells in one order, with none in the other, fix a column's order before its last row. */
const EARLY_DECISION_CELL_COUNT = 50;
/** Up to this fraction of cells in the other order, or one cell, are outliers. With more, the column is mixed. */
const MAX_OUTLIER_FRACTION = 0.02;

const OPPOSITE_ORDER = { dmy: "mdy", mdy: "dmy" } as const;

/** The cells that are valid in only one date order. */
interface OrderEvidence {
  cellCount: number;
  firstLocation: SourceLocation;
}

/** Infers whether a column has the day or the month first, from the cells with a day above 12. */
export class DateColumn {
  readonly name: string;
  hasExcelSerials = false;
  #order: DateOrder | undefined;
  readonly #evidence: Partial<Record<DateOrder, OrderEvidence>> = {};
  #firstAmbiguousCell: { cell: string; location: SourceLocation } | undefined;

  constructor(name: string) {
    this.name = name;
  }

  #countEvidence(order: DateOrder): number {
    return this.#evidence[order]?.cellCount ?? 0;
  }

  get #totalEvidenceCount(): number {
    return this.#countEvidence("dmy") + this.#countEvidence("mdy");
  }

  /** The order that all the evidence supports, apart from outliers. */
  get #dominantOrder(): DateOrder | undefined {
    return (["dmy", "mdy"] as const).find((order) => {
      const supportingCount = this.#countEvidence(order);
      const opposingCount = this.#countEvidence(OPPOSITE_ORDER[order]);
      return supportingCount > opposingCount && opposingCount <= Math.max(1, MAX_OUTLIER_FRACTION * supportingCount);
    });
  }

  /** Whether the order matters, and the cells so far do not determine it. */
  get isAmbiguous(): boolean {
    return !this.#dominantOrder && (this.#firstAmbiguousCell !== undefined || this.#totalEvidenceCount > 0);
  }

  /** Records the cell's evidence. Returns whether the cell can be parsed before `resolveOrder`. */
  observe(cell: string, location: SourceLocation): boolean {
    if (/^\d{4}-/.test(cell)) return true;
    this.hasExcelSerials ||= isExcelSerial(cell);
    const { dmy, mdy } = parseDate(cell);
    if (dmy === mdy) return true;
    if (dmy && mdy) {
      this.#firstAmbiguousCell ??= { cell, location };
    } else {
      const order = dmy ? "dmy" : "mdy";
      const evidence = (this.#evidence[order] ??= { cellCount: 0, firstLocation: location });
      evidence.cellCount++;
      if (evidence.cellCount === EARLY_DECISION_CELL_COUNT && !this.#evidence[OPPOSITE_ORDER[order]])
        this.#order = order;
    }
    return this.#order !== undefined;
  }

  /**
   * Fixes the order after the last cell, or throws a UserError if the user must choose it. `defaultOrder` applies if the cells
   * do not determine one. `tableColumns`, the table's date columns, can overrule this column's only cell of evidence.
   */
  resolveOrder(defaultOrder: DateOrder | undefined, tableColumns: DateColumn[]): void {
    const dominantOrder = this.#dominantOrder;
    const isOverruled =
      dominantOrder &&
      this.#totalEvidenceCount === 1 &&
      this.#firstAmbiguousCell &&
      tableColumns.some(
        (column) => column.#dominantOrder === OPPOSITE_ORDER[dominantOrder] && column.#totalEvidenceCount > 1,
      );
    const order = isOverruled ? OPPOSITE_ORDER[dominantOrder] : (dominantOrder ?? defaultOrder);
    // An early decision cannot be revised, because rows have been parsed with it.
    if (order && order === (this.#order ?? order)) {
      this.#order = order;
      return;
    }
    const { dmy, mdy } = this.#evidence;
    if (dmy && mdy) throw this.#createMixedOrderError(dmy, mdy);
    if (this.#firstAmbiguousCell) {
      const { cell, location } = this.#firstAmbiguousCell;
      throw new UserError(
        "needs_decision",
        `${formatSourceLocation(location)}: the date ${cell} in column \`${this.name}\` could have the day or the month first, and no ` +
          "other row determines the order. Choose the date order in the preview (--date-order dmy or mdy). Nothing was imported.",
      );
    }
  }

  #createMixedOrderError(dayFirst: OrderEvidence, monthFirst: OrderEvidence): UserError {
    const startsDayFirst = (dayFirst.firstLocation.row ?? 0) < (monthFirst.firstLocation.row ?? 0);
    const earlier = startsDayFirst ? dayFirst : monthFirst;
    const later = startsDayFirst ? monthFirst : dayFirst;
    return new UserError(
      "needs_decision",
      `${formatSourceLocation(later.firstLocation)}: column \`${this.name}\` has the ${startsDayFirst ? "month" : "day"} first here ` +
        `(${formatCount(later.cellCount, "row")}), and the opposite order in row ${earlier.firstLocation.row} (${formatCount(earlier.cellCount, "row")}). ` +
        "Use one format, preferably 2021-03-31, or choose the date order in the preview " +
        `(--date-order ${this.#order ?? "dmy or mdy"}), which rejects the dates in the other order. Nothing was imported.`,
    );
  }

  /** Throws a RecordRejectedError if the cell is not a date in the column's order. */
  parse(cell: string): Timestamp {
    const dates = parseDate(cell);
    const timestamp = dates[this.#order ?? "dmy"];
    if (timestamp) return timestamp;
    const cause =
      dates.dmy || dates.mdy ? "has the day and month the other way round from its other rows" : "does not hold a date";
    throw new RecordRejectedError("unreadable value", `Column \`${this.name}\` ${cause}. Write it as 2021-03-31.`);
  }
}
