import { z } from "zod";
import { defineSerializer } from "../../lib/serializer.ts";
import type { Coverage } from "./coverage.ts";
import type { CoveredRange } from "./covered-ranges.ts";
import type { UndoDropOptions } from "./options.ts";
import type { ValueAnswer, ValueQuestion } from "./value-vocabulary.ts";

const StoredDayRange = z.object({ firstDay: z.int(), lastDay: z.int() });

/** `batch_drop.ranges`, and the "confirmed coverage" setting. */
export const coveredRangesSerializer = defineSerializer({
  name: "covered ranges",
  schema: z.array(
    StoredDayRange.extend({ basis: z.enum(["admission", "discharge"]), hasCurrentPatients: z.boolean() }),
  ),
  serialize: (ranges: CoveredRange[]) => ranges,
  deserialize: (stored) => stored,
});

const StoredCompleteRange = StoredDayRange.extend({ completeThroughDay: z.int() });

export const admissionCoverageSerializer = defineSerializer({
  name: "admission coverage",
  schema: z.object({
    coverage: StoredCompleteRange.extend({
      gaps: z.array(StoredCompleteRange.extend({ site: z.string().nullable() })),
    }).nullable(),
  }),
  serialize: (value: { coverage: Coverage | null }) => value,
  deserialize: (stored) => stored,
});

export const undoDropOptionsSerializer = defineSerializer({
  name: "undo drop options",
  schema: z.object({ listNumber: z.int() }),
  serialize: (options: UndoDropOptions) => options,
  deserialize: (stored) => stored,
});

const StoredFieldValue = z.object({ field: z.string(), value: z.string() });

export const valueAnswersSerializer = defineSerializer({
  name: "value answers",
  schema: z.array(StoredFieldValue.extend({ knownValue: z.string().nullable() })),
  serialize: (answers: ValueAnswer[]) => answers,
  deserialize: (stored) => stored,
});

export const valueQuestionsSerializer = defineSerializer({
  name: "value questions",
  schema: z.array(StoredFieldValue.extend({ column: z.string(), rowCount: z.int(), knownValues: z.array(z.string()) })),
  serialize: (questions: ValueQuestion[]) => questions,
  deserialize: (stored) => stored,
});
