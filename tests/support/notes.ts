import { randomBytes } from "node:crypto";
import { SeededRandom } from "../../main/lib/random.ts";

export const FILLER_WORDS =
  "calm sleep mood family work home group plan visit dose meal walk night talk rest care".split(" ");

/** Returns one short note for each patient. With probability `signal`, its first word matches the label: "relapse" for 1. */
export function generateLabelledNotes(noteCount: number, { signal = 0.9, site = "East" } = {}) {
  const random = new SeededRandom("notes", site);
  return Array.from({ length: noteCount }, (_, index) => {
    const label = Number(random.nextBoolean(0.4));
    const words = Array.from({ length: 10 }, () => random.pick(FILLER_WORDS));
    const signalWord = random.nextBoolean(label ? signal : 1 - signal) ? "relapse" : "stable";
    return {
      note_id: `${site}-n${index}`,
      patient_id: `${site}-p${index}`,
      site,
      label,
      text: `${signalWord} ${words.join(" ")}.`,
    };
  });
}

/** Returns unseeded random words, with about 4/3 as many characters as `byteCount`. */
export function generateRandomText(byteCount: number): string {
  return randomBytes(byteCount)
    .toString("base64url")
    .replaceAll(/[-_a-h]/g, " ");
}
