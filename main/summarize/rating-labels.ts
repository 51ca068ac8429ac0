/** The user's ratings of a summary's faithfulness to its note. The keys are the values of the column `rating.verdict`. */
export const RATING_LABELS = { faithful: "Faithful", minor: "Minor errors", major: "Major errors" } as const;
export type SummaryRating = keyof typeof RATING_LABELS;
