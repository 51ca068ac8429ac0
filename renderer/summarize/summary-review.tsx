import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { formatCount } from "../../main/lib/format.ts";
import { getAspectTitle } from "../../main/summarize/aspect-titles.ts";
import { RATING_LABELS, type SummaryRating } from "../../main/summarize/rating-labels.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { ErrorAlert } from "../components/alert.tsx";
import { RadioButton, Tabs } from "../components/controls.tsx";
import { Card } from "../components/layout.tsx";
import { NoteList, PaginatedNoteList } from "../components/note-list.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { POLL_DURING_JOBS, useEngine } from "../engine/engine.tsx";
import { SideBySideView } from "./side-by-side.tsx";

const RATINGS = Object.keys(RATING_LABELS) as SummaryRating[];

interface RatingControlProps {
  noteId: string;
  aspect: string;
  configId: number;
  savedRating: SummaryRating | undefined;
}

function RatingControl({ noteId, aspect, configId, savedRating }: RatingControlProps) {
  const { api, queries } = useEngine();
  const queryClient = useQueryClient();
  // Shown until its request has settled. Any longer, and it would outlive the summary that it rates.
  const [pendingRating, setPendingRating] = useState<SummaryRating>();
  const selectedRating = pendingRating ?? savedRating;
  const rateMutation = useMutation({
    mutationFn: (rating: SummaryRating) => api.summaries.rate({ noteId, aspect, configId, rating }),
    onSuccess: () =>
      Promise.all([
        queryClient.invalidateQueries({ queryKey: queries.summaries.key() }),
        queryClient.invalidateQueries({ queryKey: queries.results.key() }),
      ]),
    onSettled: (_result, _error, rating) => setPendingRating((latest) => (latest === rating ? undefined : latest)),
  });
  const selectRating = (rating: SummaryRating) => {
    setPendingRating(rating);
    rateMutation.mutate(rating);
  };
  return (
    <fieldset className="inline option-row">
      <legend className="visually-hidden">Rating of the {getAspectTitle(aspect).toLowerCase()} summary</legend>
      {RATINGS.map((rating) => (
        <RadioButton
          key={rating}
          name={aspect}
          label={RATING_LABELS[rating]}
          checked={rating === selectedRating}
          onChange={() => selectRating(rating)}
        />
      ))}
      <ErrorAlert error={rateMutation.error} />
    </fieldset>
  );
}

function NoteReview({ noteId, showRatings }: { noteId: string; showRatings?: boolean }) {
  const reviewQuery = useQuery(useEngine().queries.summaries.getReview.queryOptions({ input: noteId }));
  return (
    <QueryBoundary query={reviewQuery}>
      {(review) => (
        <SideBySideView
          review={review}
          renderSummaryFooter={({ aspect, configId, rating }) =>
            showRatings && <RatingControl noteId={noteId} aspect={aspect} configId={configId} savedRating={rating} />
          }
        />
      )}
    </QueryBoundary>
  );
}

export function SummaryReviewCard() {
  const { summarizer } = useStudyStatus();
  const { data: quality } = useQuery(useEngine().queries.summaries.getQuality.queryOptions({ meta: POLL_DURING_JOBS }));
  const [view, setView] = useState<"all" | "sample">("all");
  const ratingCounts = quality?.ratings.flatMap(({ counts }) => Object.values(counts)) ?? [];
  const ratedCount = ratingCounts.reduce((sum, count) => sum + count, 0);
  const flagDescriptions =
    quality?.flagCounts.map(
      ({ description, count }) => `${formatCount(count, "summary", "summaries")} ${description}`,
    ) ?? [];
  return (
    <Card title="Review the summaries" actions={<small>{[summarizer?.name, ...flagDescriptions].join(" · ")}</small>}>
      <Tabs
        label="Notes to review"
        options={[
          ["all", "All notes"],
          ["sample", "Rate a random sample"],
        ]}
        value={view}
        onChange={setView}
      />
      <small>
        Select a sentence to highlight the passage that best supports it. Underlined terms do not appear in the note.
        {view === "sample" && ` Your ratings are included in the report: ${ratedCount} so far.`}
      </small>
      {view === "all" ? (
        <PaginatedNoteList summarizedOnly>{(noteId) => <NoteReview key={noteId} noteId={noteId} />}</PaginatedNoteList>
      ) : (
        <NoteList noteIds={quality?.sample ?? []}>
          {(noteId) => <NoteReview key={noteId} noteId={noteId} showRatings />}
        </NoteList>
      )}
    </Card>
  );
}
