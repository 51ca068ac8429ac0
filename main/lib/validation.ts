// User-facing validation messages, shared by form fields, command-line flags and settings files.
import { z } from "zod";
import { formatCount, formatList } from "./format.ts";

const TYPE_DESCRIPTIONS: Record<string, string> = {
  int: "a whole number",
  number: "a number",
  string: "text",
  boolean: "true or false",
  array: "a list",
};

function formatRangeIssue(issue: z.core.$ZodRawIssue<z.core.$ZodIssueTooSmall | z.core.$ZodIssueTooBig>): string {
  const isMinimum = issue.code === "too_small";
  const limit = Number(isMinimum ? issue.minimum : issue.maximum);
  const inclusiveBound = isMinimum ? "at least" : "at most";
  const exclusiveBound = isMinimum ? "greater than" : "less than";
  if (issue.origin === "string")
    return isMinimum && limit === 1
      ? "Must not be empty"
      : `Must have ${inclusiveBound} ${formatCount(limit, "character")}`;
  const limitText = limit.toLocaleString("en-US");
  if (issue.origin === "array") return `Select ${inclusiveBound} ${limitText}`;
  return `Must be ${issue.inclusive ? inclusiveBound : exclusiveBound} ${limitText}; got ${String(issue.input)}`;
}

/** Quotes only numbers: a string value can be patient data. */
function getDefaultIssueMessage(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "too_small" || issue.code === "too_big") return formatRangeIssue(issue);
  if (issue.code === "invalid_value") return `Must be ${formatList(issue.values.map(String), "disjunction")}`;
  if (issue.code === "invalid_format" && issue.format === "date") return "Must be a valid date, such as 2024-12-31";
  if (issue.code === "invalid_type" && issue.input === undefined) return "A value is required";
  if (issue.code === "invalid_type" && issue.expected in TYPE_DESCRIPTIONS)
    return `Must be ${TYPE_DESCRIPTIONS[issue.expected]}`;
  return "The format is not recognized";
}

// A schema's own message takes precedence over these.
z.config({ localeError: getDefaultIssueMessage });

/** The window's labels for the settings whose names are not self-explanatory. */
export const SETTING_LABELS = {
  window: "Readmission window",
  noteCutoff: "Note cutoff",
  dataEnd: "Data end date",
  maxTokens: "Maximum summary length",
  maxLength: "Maximum input length",
} as const;

function hasLabel(settingName: string): settingName is keyof typeof SETTING_LABELS {
  return Object.hasOwn(SETTING_LABELS, settingName);
}

/** Returns the issue's message as a sentence, with a capital letter and a full stop. */
export function formatValidationIssue({ message }: { message: string }): string {
  const sentence = message.charAt(0).toUpperCase() + message.slice(1);
  return sentence.endsWith(".") ? sentence : `${sentence}.`;
}

/** Returns the message to show beside a form field, or undefined if `value` is valid. */
export function getValidationError(schema: z.ZodType, value: unknown): string | undefined {
  const issue = schema.safeParse(value).error?.issues[0];
  return issue && formatValidationIssue(issue);
}

function splitCamelCase(name: string, separator: string): string {
  return name.replaceAll(/[A-Z]/g, (letter) => separator + letter.toLowerCase());
}

/** Returns a message that also names the setting, for use away from its form field. */
export function formatSettingError(issue: { message: string; path?: readonly unknown[] | undefined }): string {
  const keys = issue.path?.filter((key) => typeof key === "string") ?? [];
  // The bound of a range is reported under the range's name.
  const settingName = keys.findLast((key) => key !== "min" && key !== "max") ?? "request";
  const subject = hasLabel(settingName)
    ? `“${SETTING_LABELS[settingName]}” (--${splitCamelCase(settingName, "-")})`
    : `The ${splitCamelCase(settingName, " ")} setting`;
  return `${subject} is not valid. ${formatValidationIssue(issue)}`;
}

/** Removes each " (--flag)" for display in the window. By convention, a message names a control and then its flag. */
export function stripFlagHints(message: string): string {
  return message.replaceAll(/ \(--[^)]*\)/g, "");
}
