import { useQuery } from "@tanstack/react-query";
import { ListOrdered } from "lucide-react";
import { useState } from "react";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert } from "../components/alert.tsx";
import { type SelectOption, Tabs } from "../components/controls.tsx";
import { DropTarget } from "../components/drop-target.tsx";
import { EmptyState, Screen } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { desktop } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";
import { useImportDraft } from "../import/import-draft.ts";
import { SourceButtons } from "../import/source-buttons.tsx";
import { DropHistory, RecentGapsAlert } from "./drop-history.tsx";
import { DropPreview } from "./drop-preview.tsx";
import { FollowUpListView } from "./follow-up-list.tsx";

function NoBatches({ canScore }: { canScore: boolean }) {
  if (!canScore) {
    return (
      <EmptyState
        icon={ListOrdered}
        title="No model to score with"
        actions={<GoToButton screen="train" variant="secondary" />}
      >
        Train on the current cohort first, or activate a frozen model.
      </EmptyState>
    );
  }
  return (
    <EmptyState
      icon={ListOrdered}
      title={desktop.getPathForFile ? "Drop new discharges anywhere on this window" : "Choose new discharges to score"}
    >
      Include the notes and their admissions table. The admissions join the patients’ history and give earlier lists
      their outcomes. The cohort does not change.
    </EmptyState>
  );
}

type ScoreTab = "list" | "drops";

const TAB_OPTIONS: SelectOption<ScoreTab>[] = [
  ["list", "Follow-up list"],
  ["drops", "Drops and coverage"],
];

function LatestList({ canScore }: { canScore: boolean }) {
  const batchesQuery = useQuery(useEngine().queries.lists.listBatches.queryOptions());
  return (
    <QueryBoundary query={batchesQuery}>
      {(batches) => {
        const [latestBatch] = batches;
        if (!latestBatch) return <NoBatches canScore={canScore} />;
        return <FollowUpListView key={latestBatch.number} batches={batches} initialBatchNumber={latestBatch.number} />;
      }}
    </QueryBoundary>
  );
}

export function ScoreScreen() {
  const { queries } = useEngine();
  const { hasResults, trainedSites, steps } = useStudyStatus();
  const activeModel = useQuery(queries.deployment.listModels.queryOptions()).data?.find(({ isActive }) => isActive);
  const [pickedPaths, setPaths] = useState<string[]>();
  // An open preview survives navigation and a reload.
  const { savedDraft } = useImportDraft("score");
  const paths = pickedPaths ?? savedDraft?.paths;
  const [tab, setTab] = useState<ScoreTab>("list");
  const canScore = hasResults || activeModel !== undefined;
  const openPreview = (newPaths: string[]) => {
    setPaths(newPaths);
    setTab("list");
  };
  return (
    <Screen
      title={SCREEN_TITLES.score}
      subtitle={`New discharges, ranked by readmission risk with ${activeModel?.name ?? "each site’s selected model"}. For research only.`}
      actions={canScore && !paths && <SourceButtons purpose="score" isPrimary onPick={openPreview} />}
    >
      {paths && canScore ? (
        <DropPreview
          key={paths.join()}
          paths={paths}
          modelSites={activeModel?.sites ?? trainedSites}
          isFrozen={activeModel !== undefined}
          onClose={() => setPaths(undefined)}
        />
      ) : (
        <>
          <JobResultAlert screen="score" />
          {steps.score.state === "stale" && (
            <Alert severity="warning">
              The models have changed since the last batch was scored. Score its notes again.
            </Alert>
          )}
          {tab === "list" && <RecentGapsAlert />}
          <Tabs label="View" value={tab} options={TAB_OPTIONS} onChange={setTab} />
          {tab === "drops" ? <DropHistory /> : <LatestList canScore={canScore} />}
        </>
      )}
      <DropTarget label="Drop to score these discharges" onDrop={openPreview} />
    </Screen>
  );
}
