import { useMutation, useQueryClient } from "@tanstack/react-query";
import { CONTACT_STATUS_TITLES, type ContactStatus } from "../../main/deployment/contacts/contact.ts";
import { formatLocalDate } from "../../main/lib/calendar.ts";
import type { FollowUpListRow } from "../../main/report/deployment/follow-up-list.ts";
import { useEngine } from "../engine/engine.tsx";

/** Records the contact of one row, with today's date. */
export function ContactSelect({ listNumber, row }: { listNumber: number; row: FollowUpListRow }) {
  const { api, queries } = useEngine();
  const queryClient = useQueryClient();
  const recordMutation = useMutation({
    mutationFn: (status: ContactStatus | "") =>
      api.contacts.record({
        number: listNumber,
        position: row.position,
        contact: status ? { status, date: formatLocalDate() } : null,
      }),
    onSuccess: () => queryClient.invalidateQueries({ queryKey: queries.lists.get.key() }),
  });
  const status = recordMutation.isPending ? recordMutation.variables : (row.contact?.status ?? "");
  return (
    <>
      <select
        aria-label={`Contacted, patient ${row.patient_id}`}
        value={status}
        onChange={(event) => recordMutation.mutate(event.target.value as ContactStatus | "")}
      >
        <option value="">No</option>
        {Object.entries(CONTACT_STATUS_TITLES).map(([value, title]) => (
          <option key={value} value={value}>
            {title}
          </option>
        ))}
      </select>
      <span className="print-only">{status && CONTACT_STATUS_TITLES[status]}</span>
      {row.contact?.date && <small>{row.contact.date}</small>}
      {recordMutation.error && <small role="alert">{recordMutation.error.message}</small>}
    </>
  );
}
