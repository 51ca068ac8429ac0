import { ScanSearch } from "lucide-react";
import { useState } from "react";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { type SelectOption, Tabs } from "../components/controls.tsx";
import { EmptyState, Screen } from "../components/layout.tsx";
import { useEngine } from "../engine/engine.tsx";
import { CompareCard } from "./compare-card.tsx";
import { ErrorsCard } from "./errors-card.tsx";
import { PhrasesCard } from "./phrases-card.tsx";
import "./review.css";

type ReviewTab = "phrases" | "errors" | "compare";

const TAB_OPTIONS: SelectOption<ReviewTab>[] = [
  ["phrases", "Phrases"],
  ["errors", "Errors"],
  ["compare", "Compare"],
];

function NoModels({ isStale }: { isStale: boolean }) {
  if (useEngine().isBusy) {
    return (
      <EmptyState icon={ScanSearch} title="Updating the models">
        The review appears here when training has finished. You can use other screens in the meantime.
      </EmptyState>
    );
  }
  return (
    <>
      <JobResultAlert screen="cohort" errorsOnly />
      <JobResultAlert screen="summarize" errorsOnly />
      <JobResultAlert screen="train" errorsOnly />
      <EmptyState
        icon={ScanSearch}
        title={isStale ? "The models are stale" : "No models yet"}
        actions={<GoToButton screen="train" variant="secondary" />}
      >
        Train models on the current cohort and summaries to review them here.
      </EmptyState>
    </>
  );
}

export function ReviewScreen() {
  const { hasResults, steps } = useStudyStatus();
  const [tab, setTab] = useState<ReviewTab>("phrases");
  const cards = { phrases: <PhrasesCard />, errors: <ErrorsCard />, compare: <CompareCard /> };
  return (
    <Screen title={SCREEN_TITLES.review} subtitle="What the models have learned, from the train and dev splits.">
      {hasResults ? (
        <>
          <Tabs label="Review" value={tab} options={TAB_OPTIONS} onChange={setTab} />
          {cards[tab]}
        </>
      ) : (
        <NoModels isStale={steps.train.state === "stale"} />
      )}
    </Screen>
  );
}
