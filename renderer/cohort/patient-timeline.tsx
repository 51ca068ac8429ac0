import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Shuffle } from "lucide-react";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { EXCLUSION_TITLES } from "../../main/cohort/rules.ts";
import { toEpochDay } from "../../main/lib/calendar.ts";
import { formatCount } from "../../main/lib/format.ts";
import { Button, TextField } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";

type TimelineEntry = ApiOutput<Api["cohort"]["getPatientTimeline"]>["stays"][number];

function formatLabel({ label, days_to_readmission: dayCount }: TimelineEntry): string | undefined {
  if (label === null) return undefined;
  // A derived label of 1 has no next admission only if a death caused it.
  if (!dayCount) return label ? "Died within the window" : "Not readmitted";
  const gap = formatCount(dayCount, "day");
  return label ? `Readmitted after ${gap}` : `Not readmitted (next admission after ${gap})`;
}

function formatLabelAndExclusion(stay: TimelineEntry): string {
  const exclusion = stay.excluded && `Excluded: ${EXCLUSION_TITLES[stay.excluded].toLowerCase()}`;
  return [formatLabel(stay), exclusion].filter(Boolean).join(". ");
}

function StayTable({
  patientId,
  stays,
  windowDays,
}: {
  patientId: string;
  stays: TimelineEntry[];
  windowDays: number;
}) {
  const intervals = stays.map((stay) => {
    const startDay = toEpochDay(stay.admitted);
    // A missing or invalid discharge date gives an interval of zero length.
    return { stay, startDay, endDay: Math.max(startDay, toEpochDay(stay.discharged ?? stay.admitted)) };
  });
  const firstDay = Math.min(...intervals.map(({ startDay }) => startDay));
  const lastDay = Math.max(...intervals.map(({ endDay }) => endDay)) + windowDays;
  const toCssWidth = (dayCount: number) => `${(100 * dayCount) / (lastDay - firstDay)}%`;
  const rows = intervals.map(({ stay, startDay, endDay }) => [
    stay.admitted.slice(0, 10),
    stay.discharged?.slice(0, 10) ?? "Not discharged",
    formatLabelAndExclusion(stay),
    <div key="timeline" className="stay-timeline" aria-hidden>
      <i style={{ marginLeft: toCssWidth(startDay - firstDay), width: toCssWidth(endDay - startDay) }} />
      {stay.label !== null && (
        <i
          className={stay.label ? "outcome-window readmitted" : "outcome-window"}
          style={{ width: toCssWidth(windowDays) }}
        />
      )}
    </div>,
  ]);
  return (
    <DataTable
      caption={`Patient ${patientId}`}
      header={["Admitted", "Discharged", "Label", "Timeline"]}
      rows={rows}
      note={`Each solid bar is a stay. The shaded bar after it is the ${windowDays}-day readmission window.`}
    />
  );
}

export function PatientTimelineCard({ windowDays }: { windowDays: number }) {
  // With an empty `id`, the engine picks a readmitted patient by `seed`.
  const [input, setInput] = useState({ id: "", seed: 0 });
  const timelineQuery = useQuery({
    ...useEngine().queries.cohort.getPatientTimeline.queryOptions({ input }),
    placeholderData: keepPreviousData,
  });
  const actions = (
    <div className="actions inline-labels">
      <TextField label="Patient ID" value={input.id} onChange={(id) => setInput({ ...input, id })} />
      <Button icon={Shuffle} onClick={() => setInput({ id: "", seed: input.seed + 1 })}>
        Random patient
      </Button>
    </div>
  );
  return (
    <Card title="Spot-check labels" actions={actions}>
      <QueryBoundary query={timelineQuery}>
        {({ id, stays }) =>
          stays.length > 0 ? (
            <StayTable patientId={id} stays={stays} windowDays={windowDays} />
          ) : (
            <p className="muted">No inpatient stay has this patient ID.</p>
          )
        }
      </QueryBoundary>
    </Card>
  );
}
