// Finds the dates in a note's text, and decides which of them fall after the discharge.
import type { DateOrder } from "../../ingest/import-options.ts";
import { type DatesByOrder, parseDate } from "../../ingest/parsing/dates.ts";
import { formatEpochDay, toEpochDay } from "../../lib/calendar.ts";
import type { TextSpan } from "./text-spans.ts";

const MONTH = String.raw`(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`;
const DAY = String.raw`\d\d?(?:st|nd|rd|th)?`;
/**
 * For speed, every match starts at a digit, and a month name before it is matched by lookbehind. A short date such as
 * 7/10 could be a score, so it must follow "on".
 */
const DATE_PATTERN = new RegExp(
  String.raw`(?=\d)(?<![\d./-])(?:(?<full>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|${DAY}(?: of)?[- ]?${MONTH}\.?(?:,?[- ]?\d{4}|-\d\d))` +
    String.raw`|(?<=\b(?<month>${MONTH})\.? )(?:(?<monthYear>\d{4})|(?<day>${DAY})(?:,? (?<year>\d{4}))?)` +
    String.raw`|(?<dayMonth>${DAY}(?: of)? ${MONTH})\b|(?<=\bon )(?<short>\d\d?/\d\d?))(?!\d)`,
  "gi",
);

/** A date further after the discharge is a birth date with a two-digit year, or an error. */
const MAX_DAYS_AFTER_DISCHARGE = 400;
/** A date without a year that seems further after the discharge more likely belongs to the previous year. */
const MAX_YEARLESS_DAYS_AFTER_DISCHARGE = 60;

export interface DateMention extends TextSpan {
  /** The date under each order of day and month; null where that order gives no valid date. */
  datesByOrder: DatesByOrder;
  isYearless: boolean;
}

export interface ResolvedDateMention extends DateMention {
  /** Null if it depends on the order of day and month. */
  isAfterDischarge: boolean | null;
  /** The epoch days that it can mean. */
  possibleDays: number[];
}

/** Parses a match of `DATE_PATTERN`. A date without a year is its first occurrence after `dischargeDate`. */
function parseDateMatch(match: RegExpExecArray, dischargeDate: string): DateMention {
  const { full, month, monthYear, day, year, dayMonth, short } = match.groups ?? {};
  const monthFirstText = monthYear ? `1 ${month} ${monthYear}` : `${day} ${month}`;
  const dateText = (full ?? dayMonth ?? short ?? monthFirstText).replace(" of ", " ");
  const yearSeparator = short ? "/" : " ";
  const parseWithYear = (yearText?: string) => parseDate(yearText ? dateText + yearSeparator + yearText : dateText);
  const span = { start: match.index, end: match.index + match[0].length };
  if (full ?? monthYear ?? year) return { ...span, datesByOrder: parseWithYear(year), isYearless: false };

  const dischargeYear = dischargeDate.slice(0, 4);
  const datesByOrder = parseWithYear(dischargeYear);
  const nextYearDates = parseWithYear(String(Number(dischargeYear) + 1));
  for (const order of ["dmy", "mdy"] as const) {
    const date = datesByOrder[order];
    if (date && date <= dischargeDate) datesByOrder[order] = nextYearDates[order];
  }
  return { ...span, datesByOrder, isYearless: true };
}

/** Returns the valid dates in `text`, in order of position. */
export function findDateMentions(text: string, dischargeDay: number): DateMention[] {
  const dischargeDate = formatEpochDay(dischargeDay);
  const mentions = Array.from(text.matchAll(DATE_PATTERN), (match) => parseDateMatch(match, dischargeDate));
  return mentions.filter(({ datesByOrder }) => datesByOrder.dmy ?? datesByOrder.mdy);
}

/** Takes a majority vote of the dates that are valid in only one order, such as 25/03/2021. Returns null on a tie. */
export function inferDateOrder(mentions: DateMention[]): DateOrder | null {
  let dayFirstMargin = 0;
  for (const { datesByOrder } of mentions) dayFirstMargin += Number(!datesByOrder.mdy) - Number(!datesByOrder.dmy);
  if (dayFirstMargin === 0) return null;
  return dayFirstMargin > 0 ? "dmy" : "mdy";
}

/** Considers both orders of day and month if `dateOrder` is null or gives no valid date. */
export function resolveDateMention(
  mention: DateMention,
  dischargeDay: number,
  dateOrder: DateOrder | null,
): ResolvedDateMention {
  const preferredDate = dateOrder && mention.datesByOrder[dateOrder];
  const dates = preferredDate ? [preferredDate] : Object.values(mention.datesByOrder).filter((date) => date !== null);
  const possibleDays = dates.map(toEpochDay);
  const maxDays = mention.isYearless ? MAX_YEARLESS_DAYS_AFTER_DISCHARGE : MAX_DAYS_AFTER_DISCHARGE;
  const laterDayCount = possibleDays.filter((day) => day > dischargeDay && day - dischargeDay <= maxDays).length;
  const isAmbiguous = laterDayCount > 0 && laterDayCount < possibleDays.length;
  return { ...mention, possibleDays, isAfterDischarge: isAmbiguous ? null : laterDayCount > 0 };
}
