import type { ListFilter } from "../../main/deployment/scoring/options.ts";

/** The text of each filter field, which may be incomplete. */
export type ListFilterFields = Record<"batchNumber" | "from" | "to" | "site" | "top", string>;

const ISO_DATE_PATTERN = /^\d{4}-\d\d-\d\d$/;
const POSITIVE_INTEGER_PATTERN = /^[1-9]\d{0,8}$/;

export function getTopError({ top }: Pick<ListFilterFields, "top">): string | undefined {
  return top === "" || POSITIVE_INTEGER_PATTERN.test(top) ? undefined : "Enter 1 or more.";
}

/** An empty field applies no filter. */
export function parseListFilter({ from, to, site, top }: ListFilterFields): ListFilter {
  return {
    from: ISO_DATE_PATTERN.test(from) ? from : undefined,
    to: ISO_DATE_PATTERN.test(to) ? to : undefined,
    site: site || undefined,
    top: top ? Number(top) : undefined,
  };
}
