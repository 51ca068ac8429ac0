// Chat templates get a constant date. A summary's key has no date in it, so the prompt must not depend on the clock.

/** The `strftime` fields of Friday 26 July 2024, 00:00 UTC, in the C locale. Llama 3's templates default to this date. */
const DATE_FIELDS: Record<string, string> = {
  a: "Fri",
  A: "Friday",
  b: "Jul",
  B: "July",
  c: "Fri Jul 26 00:00:00 2024",
  d: "26",
  D: "07/26/24",
  e: "26",
  F: "2024-07-26",
  H: "00",
  I: "12",
  j: "208",
  m: "07",
  M: "00",
  p: "AM",
  S: "00",
  T: "00:00:00",
  x: "07/26/24",
  X: "00:00:00",
  y: "24",
  Y: "2024",
  z: "+0000",
  Z: "UTC",
  "%": "%",
};

/** `strftime` of the constant date. `%-m` drops the padding, and an unknown directive is left unchanged. */
export function formatTemplateDate(format: string): string {
  return format.replaceAll(/%(-?)(.)/g, (directive, unpadded: string, field: string) => {
    const value = DATE_FIELDS[field] ?? directive;
    return unpadded ? value.replace(/^0(?=\d)/, "") : value;
  });
}

/** The variables in which templates accept the date. Unless they are set, a server fills them from its clock. */
export const TEMPLATE_DATE_VARIABLES = {
  date_string: formatTemplateDate("%d %b %Y"),
  datetime: formatTemplateDate("%b %d %Y"),
  current_date: formatTemplateDate("%Y-%m-%d"),
};
