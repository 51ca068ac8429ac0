import { ORPCError, os, ValidationError } from "@orpc/server";
import { z } from "zod";
import { type CodedError, toCodedError } from "../lib/errors.ts";
import { formatSettingError } from "../lib/validation.ts";
import type { Engine } from "./engine.ts";

function classifyError(error: unknown): CodedError {
  const issue = error instanceof ORPCError && error.cause instanceof ValidationError && error.cause.issues[0];
  return issue ? { code: "invalid_argument", message: formatSettingError(issue) } : toCodedError(error);
}

/** Returns an error whose message is safe to show, with the `ErrorCode` in `data.code`. */
export function toApiError(error: unknown): Error {
  const { code, message } = classifyError(error);
  return new ORPCError("BAD_REQUEST", { message, data: { code } });
}

/** The base of every procedure. It passes each error through `toApiError`. */
export const procedure = os.$context<{ engine: Engine; commandLine?: true }>().use(async ({ next }) => {
  try {
    return await next();
  } catch (error) {
    throw toApiError(error);
  }
});

/** Requires an open, unlocked study, and adds it to the context. */
export const studyProcedure = procedure.use(({ context: { engine }, next }) => {
  const openStudy = engine.unlockedStudy;
  return next({ context: { ...openStudy, db: openStudy.study.db } });
});

/** Takes one path, which must be on the allowlist. */
export const pathProcedure = procedure.input(z.string().min(1)).use(({ context, next }, path) => {
  context.engine.pathAllowlist.requireAllowed(path);
  return next();
});
