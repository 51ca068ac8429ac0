import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import type { ReviewedPhrase } from "../../main/deployment/review/phrase-decisions.ts";
import type { PhraseReview } from "../../main/deployment/review/review-types.ts";
import {
  buildExclusionEffectTable,
  describePhrase,
  describeTextGain,
  DOMINANT_PHRASE_ADVICE,
  quoteTexts,
} from "../../main/report/deployment/review-tables.ts";
import { useJobStatus } from "../app/jobs.tsx";
import { UnbuiltRulesAlert, useHasUnbuiltRules } from "../cohort/unbuilt-rules.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { PendingReview } from "./pending-review.tsx";

interface PhraseItemProps {
  phrase: ReviewedPhrase;
  isDisabled: boolean;
  onExclude: (texts: string[]) => void;
  onKeep: (isKept: boolean) => void;
}

function PhraseItem({ phrase, isDisabled, onExclude, onKeep }: PhraseItemProps) {
  const { texts, section, examples, isDominant, isKept } = phrase;
  const needsReview = isDominant && !isKept;
  return (
    <li>
      <h3>
        {quoteTexts(texts)} {needsReview && <span className="badge">Needs review</span>}
        {isKept && <span className="badge success">Kept</span>}
      </h3>
      <p>{describePhrase(phrase)}</p>
      {needsReview && (
        <Alert severity="warning">This phrase carries much of the text’s gain. {DOMINANT_PHRASE_ADVICE}</Alert>
      )}
      <div className="phrase-examples">
        {examples.map(({ noteId, before, match, after }, index) => (
          <p key={index}>
            <small>{noteId}</small> {before}
            <mark>{match}</mark>
            {after}
          </p>
        ))}
      </div>
      <div className="actions">
        <Button disabled={isDisabled} onClick={() => onExclude(texts)}>
          Exclude phrase
        </Button>
        {section !== null && (
          <Button disabled={isDisabled} onClick={() => onExclude([section])}>
            Exclude section “{section}”
          </Button>
        )}
        {(isDominant || isKept) && (
          <Button disabled={isDisabled} onClick={() => onKeep(!isKept)}>
            {isKept ? "Undo keep" : "Keep"}
          </Button>
        )}
      </div>
    </li>
  );
}

function PhraseList({ review }: { review: Omit<PhraseReview, "phrases"> & { phrases: ReviewedPhrase[] } }) {
  const { api, isBusy } = useEngine();
  const queryClient = useQueryClient();
  const hasUnbuiltRules = useHasUnbuiltRules();
  const exclusionMutation = useMutation({
    async mutationFn(change: { exclude?: string[]; include?: string[] }) {
      const { summarize, train } = await api.review.getRetrainingSettings();
      return api.jobs.run({ cohort: change, summarize, train: train ? [train] : [] });
    },
  });
  const keepMutation = useMutation({
    mutationFn: (input: { text: string; isKept: boolean }) => api.review.keepPhrase(input),
    // The report depends on the decision too.
    onSuccess: () => queryClient.invalidateQueries(),
  });
  const cohortJob = useJobStatus(exclusionMutation.data?.[0]);
  const isDisabled = isBusy || hasUnbuiltRules || exclusionMutation.isPending || keepMutation.isPending;
  const effectTable = buildExclusionEffectTable(review);
  const newExclusions = review.exclusions.filter((text) => review.previous?.exclusions.includes(text) === false);
  return (
    <>
      <UnbuiltRulesAlert />
      <ErrorAlert error={exclusionMutation.error ?? keepMutation.error} />
      {cohortJob?.state === "failed" && <Alert severity="error">{cohortJob.messages.join(" ")}</Alert>}
      {effectTable && (
        <Card
          title="What changed"
          actions={
            newExclusions.length > 0 && (
              <Button disabled={isDisabled} onClick={() => exclusionMutation.mutate({ include: newExclusions })}>
                Include again
              </Button>
            )
          }
        >
          <DataTable {...effectTable} />
        </Card>
      )}
      <Card title="Strongest phrases">
        <div>
          <p>{describeTextGain(review)}</p>
          <p className="muted">
            Excluding a phrase removes each sentence that contains it, summarizes the changed notes again, and retrains
            the built-in models. Encoders and zero-shot must then be run again from Train.
          </p>
        </div>
        {review.phrases.length === 0 && <p>No phrase has a notable effect on its scores.</p>}
        <ol className="strong-phrases">
          {review.phrases.map((phrase) => (
            <PhraseItem
              key={phrase.texts[0]}
              phrase={phrase}
              isDisabled={isDisabled}
              onExclude={(texts) => exclusionMutation.mutate({ exclude: texts })}
              onKeep={(isKept) => keepMutation.mutate({ text: phrase.texts[0]!, isKept })}
            />
          ))}
        </ol>
      </Card>
    </>
  );
}

export function PhrasesCard() {
  const phrasesQuery = useQuery(useEngine().queries.review.getPhrases.queryOptions());
  return (
    <QueryBoundary query={phrasesQuery}>
      {(result) => {
        if (!result) return <PendingReview />;
        return result.review ? <PhraseList review={result.review} /> : <Alert>No trained model reads text.</Alert>;
      }}
    </QueryBoundary>
  );
}
