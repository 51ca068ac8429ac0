import { readFile } from "node:fs/promises";
import type { z } from "zod";
import { UserError } from "./errors.ts";
import { formatValidationIssue } from "./validation.ts";

/** Reads a JSON file that the user may have edited. Accepts a byte order mark, and names the first invalid field. */
export async function readJsonFile<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  const text = await readFile(path, "utf8");
  let json: unknown;
  try {
    json = JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch {
    throw new UserError("invalid_input", `${path} is not valid JSON.`);
  }
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  const issue = result.error.issues[0]!;
  const field = issue.path.join(".") || "The file";
  throw new UserError("invalid_input", `${path} cannot be used. ${field}: ${formatValidationIssue(issue)}`);
}
