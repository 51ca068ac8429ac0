import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { POLL_DURING_JOBS, useEngine } from "../engine/engine.tsx";
import { Pagination } from "./controls.tsx";
import { QueryBoundary } from "./query-boundary.tsx";

interface NoteListProps {
  noteIds: string[];
  pagination?: ReactNode;
  /** Renders the selected note. */
  children: (noteId: string) => ReactNode;
}

/** A master-detail view: note IDs on the left, and the selected note on the right. */
export function NoteList({ noteIds, pagination, children }: NoteListProps) {
  const [selectedId, setSelectedId] = useState<string>();
  const visibleId = noteIds.find((noteId) => noteId === selectedId) ?? noteIds[0];
  // Pins the default selection, because a running job may insert notes above it.
  if (visibleId !== selectedId) setSelectedId(visibleId);
  if (visibleId === undefined) return <p className="muted">No matching notes.</p>;
  return (
    <div className="note-list">
      <div>
        <ul className="list-box" aria-label="Notes">
          {noteIds.map((noteId) => (
            <li key={noteId}>
              <button
                type="button"
                title={noteId}
                aria-current={noteId === visibleId}
                onClick={() => setSelectedId(noteId)}
              >
                <span>{noteId}</span>
              </button>
            </li>
          ))}
        </ul>
        {pagination}
      </div>
      {children(visibleId)}
    </div>
  );
}

interface PaginatedNoteListProps extends Pick<NoteListProps, "children"> {
  summarizedOnly?: boolean;
  search?: string;
}

/** The study's notes, with keyset pagination. */
export function PaginatedNoteList({ summarizedOnly = false, search = "", children }: PaginatedNoteListProps) {
  // `cursors[i]` is the last note ID of page i. A new search discards them.
  const [paging, setPaging] = useState({ search, cursors: [] as string[] });
  const cursors = paging.search === search ? paging.cursors : [];
  const input = { after: cursors.at(-1) ?? "", summarized: summarizedOnly, search };
  const notesQuery = useQuery({
    ...useEngine().queries.notes.list.queryOptions({ input, meta: POLL_DURING_JOBS }),
    placeholderData: keepPreviousData,
  });
  return (
    <QueryBoundary query={notesQuery}>
      {({ rows, hasMore }) => {
        const noteIds = rows.map(({ note_id }) => note_id);
        const openPage = (pageIndex: number) =>
          setPaging({ search, cursors: [...cursors, ...noteIds.slice(-1)].slice(0, pageIndex) });
        const pagination = <Pagination pageIndex={cursors.length} hasNextPage={hasMore} onChange={openPage} />;
        return (
          <NoteList noteIds={noteIds} pagination={pagination}>
            {children}
          </NoteList>
        );
      }}
    </QueryBoundary>
  );
}
