// The table closed_span. A row is never changed, and outlives its model, which can return in a model file.
import type { Database } from "../../storage/study.ts";
import type { ClosedSpan } from "./closed-periods.ts";
import { closedSpanSerializer } from "./closed-span-serializers.ts";

export interface DatedSpan {
  span: ClosedSpan;
  /** In days since 1970-01-01. */
  lastDay: number;
}

/** Returns the spans in chronological order. */
export function listClosedSpans(db: Database, modelUuid: string): DatedSpan[] {
  return db
    .prepare<{ modelUuid: string }, { lastDay: number; value: string }>(
      "SELECT last_day AS lastDay, value FROM closed_span WHERE model_uuid = :modelUuid ORDER BY last_day",
    )
    .all({ modelUuid })
    .map(({ lastDay, value }) => ({ lastDay, span: closedSpanSerializer.deserialize(JSON.parse(value)) }));
}

export function insertClosedSpan(db: Database, modelUuid: string, { span, lastDay }: DatedSpan): void {
  db.prepare("INSERT INTO closed_span (model_uuid, last_day, value) VALUES (:modelUuid, :lastDay, :value)").run({
    modelUuid,
    lastDay,
    value: JSON.stringify(closedSpanSerializer.serialize(span)),
  });
}
