import { expect, test } from "vitest";
import { parseDate } from "../../main/ingest/parsing/dates.ts";
import { extractIcdCodes } from "../../main/ingest/parsing/diagnosis-codes.ts";

test.for([
  ["2021-03-04", "2021-03-04"],
  ["2021/3/4 7:05", "2021-03-04 07:05:00"],
  ["2021-03-04T23:30:00.000-05:00", "2021-03-04 23:30:00"],
  ["2021-03-04 23:30:00 UTC", "2021-03-04 23:30:00"],
  ["20210304", "2021-03-04"],
  ["20210304233000-0500", "2021-03-04 23:30:00"],
  ["04-MAR-21", "2021-03-04"],
  ["04MAR2021:09:10:11", "2021-03-04 09:10:11"],
  ["Thursday, March 4th, 2021 12:10 AM", "2021-03-04 00:10:00"],
  ["4 Mar 2021 1:00 pm", "2021-03-04 13:00:00"],
  ["04-MAR-21 09.10.11.000000 PM", "2021-03-04 21:10:11"],
  ["Mar  4 2021  9:10:11:000AM", "2021-03-04 09:10:11"],
  ["2021030409-05", "2021-03-04 09:00:00"],
  ["2021-03-04 25:61", null],
  ["44259", "2021-03-04"],
  ["44259.75", "2021-03-04 18:00:00"],
  ["2021-02-29", null],
  ["4 Mxy 2021", null],
  ["soon", null],
])("%s parses to the same value in both date orders", ([cell, date]) => {
  expect(parseDate(cell!)).toEqual({ dmy: date, mdy: date });
});

test("a numeric day and month parse in both orders, unless one order is invalid", () => {
  expect(parseDate("5/9/2005 9:50:00 AM")).toEqual({ dmy: "2005-09-05 09:50:00", mdy: "2005-05-09 09:50:00" });
  expect(parseDate("Tue 13.09.05")).toEqual({ dmy: "2005-09-13", mdy: null });
});

test("ICD codes are extracted from a list or from beside their descriptions, and SNOMED codes are ignored", () => {
  expect(extractIcdCodes("f33.2; I10|296.20, 311")).toBe("F332 I10 29620 311");
  expect(extractIcdCodes("F20.0 - Paranoid schizophrenia")).toBe("F200");
  expect(extractIcdCodes("296123005")).toBe("");
});
