/** A date or date and time with no time zone: "2021-03-01" or "2021-03-01 10:00:00". Sorts correctly as text. */
export type Timestamp = string;

const MS_PER_DAY = 86_400_000;
const MS_PER_MINUTE = 60_000;

/** Returns calendar days since 1970-01-01. The time of day is ignored, so daylight saving cannot shift a day count. */
export function toEpochDay(timestamp: Timestamp): number {
  return Date.parse(timestamp.slice(0, 10)) / MS_PER_DAY;
}

/** Returns the date of `epochDay` as YYYY-MM-DD. */
export function formatEpochDay(epochDay: number): Timestamp {
  return new Date(epochDay * MS_PER_DAY).toISOString().slice(0, 10);
}

/** Returns the completed years from `birthDate` to `referenceDate`. */
export function computeAgeInYears(birthDate: Timestamp, referenceDate: Timestamp): number {
  const isBeforeBirthday = referenceDate.slice(5, 10) < birthDate.slice(5, 10);
  return Number(referenceDate.slice(0, 4)) - Number(birthDate.slice(0, 4)) - Number(isBeforeBirthday);
}

/** Returns the date of `instant` in this machine's time zone, as YYYY-MM-DD. */
export function formatLocalDate(instant = new Date()): Timestamp {
  return new Date(instant.getTime() - MS_PER_MINUTE * instant.getTimezoneOffset()).toISOString().slice(0, 10);
}
