import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { CohortScreen } from "../cohort/cohort-screen.tsx";
import { DropTarget } from "../components/drop-target.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { DeployScreen } from "../deploy/deploy-screen.tsx";
import { useShellEvents } from "../engine/desktop.ts";
import { POLL_DURING_JOBS, useEngine } from "../engine/engine.tsx";
import { EvaluateScreen } from "../evaluate/evaluate-screen.tsx";
import { HelpScreen } from "../help/help-screen.tsx";
import { ImportScreen } from "../import/import-screen.tsx";
import { ModelsScreen } from "../models/models-screen.tsx";
import { NotesScreen } from "../notes/notes-screen.tsx";
import { ReviewScreen } from "../review/review-screen.tsx";
import { ScoreScreen } from "../score/score-screen.tsx";
import { SecurityScreen } from "../security/security-screen.tsx";
import { SummarizeScreen } from "../summarize/summarize-screen.tsx";
import { TrainScreen } from "../train/train-screen.tsx";
import { JobBar } from "./job-bar.tsx";
import { navigateTo, type ScreenId, useRoute } from "./route.ts";
import { SettingsProvider } from "./settings.tsx";
import { Sidebar } from "./sidebar.tsx";
import { StudyStatusContext } from "./study-status.ts";

/** On all other screens, dropping files starts an import. */
const SCREENS_WITH_DROP_TARGET: ScreenId[] = ["models", "score", "deploy"];

interface WorkspaceProps {
  /** The paths in the import preview, or undefined if there is no preview. */
  importPaths: string[] | undefined;
  onImportPathsChange: (paths: string[] | undefined) => void;
}

/** The layout of an open study: the sidebar, the current screen and the job bar. */
export function Workspace({ importPaths, onImportPathsChange }: WorkspaceProps) {
  const statusQuery = useQuery(useEngine().queries.studies.getStatus.queryOptions({ meta: POLL_DURING_JOBS }));
  const currentScreen = useRoute() ?? "import";
  useShellEvents({ import: () => navigateTo("import") });

  const openImportPreview = (paths: string[]) => {
    onImportPathsChange(paths);
    navigateTo("import");
  };
  const screens: Record<ScreenId, ReactNode> = {
    import: <ImportScreen paths={importPaths} onPathsChange={onImportPathsChange} />,
    cohort: <CohortScreen />,
    summarize: <SummarizeScreen />,
    train: <TrainScreen />,
    evaluate: <EvaluateScreen />,
    review: <ReviewScreen />,
    score: <ScoreScreen />,
    deploy: <DeployScreen />,
    notes: <NotesScreen />,
    models: <ModelsScreen />,
    security: <SecurityScreen />,
    help: <HelpScreen />,
  };
  return (
    <QueryBoundary query={statusQuery} loadingLabel="Opening the study">
      {(status) => (
        <StudyStatusContext value={status}>
          <SettingsProvider>
            <div className="workspace">
              <Sidebar currentScreen={currentScreen} onStudyClose={() => onImportPathsChange(undefined)} />
              <main key={currentScreen}>{screens[currentScreen]}</main>
              <JobBar currentScreen={currentScreen} />
            </div>
            {!SCREENS_WITH_DROP_TARGET.includes(currentScreen) && (
              <DropTarget label={`Drop to import into ${status.name}`} onDrop={openImportPreview} />
            )}
          </SettingsProvider>
        </StudyStatusContext>
      )}
    </QueryBoundary>
  );
}
