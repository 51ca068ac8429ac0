// A care team's follow-up contact with a patient after a discharge. The renderer imports this file.
import { z } from "zod";

/** The keys are stored. */
export const CONTACT_STATUS_TITLES = { reached: "Yes", attempted: "Attempted" };
export type ContactStatus = keyof typeof CONTACT_STATUS_TITLES;

export const Contact = z.object({
  status: z.enum(Object.keys(CONTACT_STATUS_TITLES) as ContactStatus[]),
  /** Null if the date was not recorded. */
  date: z.iso.date().nullable(),
});
export type Contact = z.infer<typeof Contact>;
