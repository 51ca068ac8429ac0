import { useQuery } from "@tanstack/react-query";
import { Search } from "lucide-react";
import { useState } from "react";
import { formatCount } from "../../main/lib/format.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert, useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert } from "../components/alert.tsx";
import { TextField } from "../components/controls.tsx";
import { HighlightedText } from "../components/highlighted-text.tsx";
import { Card, EmptyState, Screen } from "../components/layout.tsx";
import { PaginatedNoteList } from "../components/note-list.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { RemovePatientButton } from "./remove-patient.tsx";

/** Returns a pattern that matches each term of `search` as a whole word, or as a prefix if it ends with `*`. */
function buildHighlightPattern(search: string): RegExp | undefined {
  const terms = search.match(/[\p{L}\p{N}]+\*?/gu)?.map((term) => term.replace("*", String.raw`\p{L}*`));
  return terms && new RegExp(String.raw`(?<![\p{L}\p{N}])(${terms.join("|")})(?![\p{L}\p{N}])`, "iu");
}

function NoteViewer({ noteId, search }: { noteId: string; search: string }) {
  const noteQuery = useQuery(useEngine().queries.notes.get.queryOptions({ input: noteId }));
  return (
    <QueryBoundary query={noteQuery}>
      {({ text, patientId, filed, type }) => (
        <div className="note-viewer">
          <div className="caption-row">
            <small>{[`Patient ${patientId}`, type, filed && `filed ${filed}`].filter(Boolean).join(" · ")}</small>
            <RemovePatientButton patientId={patientId}>Remove this patient</RemovePatientButton>
          </div>
          <article className="scroll-pane note-text" aria-label="Note text" tabIndex={0}>
            <HighlightedText text={text} pattern={buildHighlightPattern(search)} />
          </article>
        </div>
      )}
    </QueryBoundary>
  );
}

/** Lists the patients that have `search` as a patient or encounter ID. This is the only way to reach a patient without notes. */
function MatchingPatients({ search }: { search: string }) {
  const patientIds = useQuery(useEngine().queries.notes.findPatients.queryOptions({ input: search })).data ?? [];
  return patientIds.map((patientId) => (
    <Alert
      key={patientId}
      action={<RemovePatientButton patientId={patientId}>Remove patient {patientId}</RemovePatientButton>}
    >
      This ID belongs to patient {patientId}.
    </Alert>
  ));
}

export function NotesScreen() {
  const { noteCount, patientCount } = useStudyStatus().recordCounts;
  // The rows of an undone import are still stored, so their patients must be reachable.
  const importsQuery = useQuery(useEngine().queries.ingest.listImports.queryOptions());
  const hasImports = noteCount + patientCount > 0 || Boolean(importsQuery.data?.length);
  const unindexedCount = useQuery(useEngine().queries.notes.countUnindexed.queryOptions()).data ?? 0;
  const hasActiveJob = useHasActiveJob("notes");
  const startJob = useStartJob();
  const [search, setSearch] = useState("");
  const handleSearchChange = (newSearch: string) => {
    setSearch(newSearch);
    // The search index is built lazily, on the first keystroke.
    if (unindexedCount > 0 && search === "" && !hasActiveJob) startJob.mutate({ kind: "index" });
  };
  const searchField = (
    <div className="inline-labels search-field">
      <TextField
        label="Search"
        type="search"
        placeholder="Words, a prefix (lith*) or an ID"
        value={search}
        onChange={handleSearchChange}
      />
    </div>
  );
  return (
    <Screen title={SCREEN_TITLES.notes} subtitle="Browse and search the study’s notes.">
      <JobResultAlert screen="notes" startError={startJob.error} />
      {search && unindexedCount > 0 && (
        <Alert>
          Building the search index. Until it is ready, searches skip {formatCount(unindexedCount, "note")}.
        </Alert>
      )}
      {!hasImports ? (
        <EmptyState icon={Search} title="No notes yet" actions={<GoToButton screen="import" variant="secondary" />}>
          Import notes to browse and search them here.
        </EmptyState>
      ) : (
        <Card title={formatCount(noteCount, "note")} actions={searchField}>
          {search.trim() && <MatchingPatients search={search} />}
          <PaginatedNoteList key={noteCount} search={search}>
            {(noteId) => <NoteViewer key={noteId} noteId={noteId} search={search} />}
          </PaginatedNoteList>
        </Card>
      )}
    </Screen>
  );
}
