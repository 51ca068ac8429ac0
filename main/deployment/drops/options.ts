// The renderer imports this file.
import { z } from "zod";

export const UndoDropOptions = z.object({ listNumber: z.int().min(1) });
export type UndoDropOptions = z.infer<typeof UndoDropOptions>;

/** Both ends are inclusive. */
export const ConfirmedDates = z
  .object({ from: z.iso.date(), to: z.iso.date() })
  .refine(({ from, to }) => from <= to, "the first date is after the last date");
export type ConfirmedDates = z.infer<typeof ConfirmedDates>;
