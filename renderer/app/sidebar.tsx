import {
  Boxes,
  Check,
  CircleHelp,
  Clock,
  LoaderCircle,
  LogOut,
  Pause,
  Play,
  RefreshCw,
  ScanSearch,
  Search,
  ShieldCheck,
  X,
} from "lucide-react";
import { useState } from "react";
import { useHasUnbuiltRules } from "../cohort/unbuilt-rules.tsx";
import { Button } from "../components/controls.tsx";
import { DISCLAIMER, Logo, ThemeToggle } from "./brand.tsx";
import { useCloseStudy } from "./close-study.tsx";
import { useLatestJob, useUnfinishedJob } from "./jobs.tsx";
import { SCREEN_TITLES, type ScreenId, STEP_IDS, type StepId } from "./route.ts";
import { RunEverythingDialog } from "./run-everything.tsx";
import { useStudyStatus } from "./study-status.ts";

const FOOTER_LINKS = [
  { screen: "review", Icon: ScanSearch },
  { screen: "notes", Icon: Search },
  { screen: "models", Icon: Boxes },
  { screen: "security", Icon: ShieldCheck },
  { screen: "help", Icon: CircleHelp },
] as const;

/** A state without an icon shows the step's number. */
const STEP_STATE_DISPLAY = {
  waiting: { label: "", icon: null },
  ready: { label: "Ready", icon: null },
  queued: { label: "Queued", icon: <Clock /> },
  running: { label: "Running", icon: <LoaderCircle className="spin" /> },
  paused: { label: "Paused", icon: <Pause /> },
  done: { label: "Done", icon: <Check /> },
  stale: { label: "Stale", icon: <RefreshCw /> },
  failed: { label: "Failed", icon: <X /> },
};

/** Combines the step's stored status with the state of its jobs. */
function useStepDisplayStatus(step: StepId): { state: keyof typeof STEP_STATE_DISPLAY; summary?: string } {
  const { state, summary } = useStudyStatus().steps[step];
  const latestJob = useLatestJob(step);
  const jobState = latestJob?.state;
  const unfinishedJob = useUnfinishedJob(step);
  const hasUnbuiltRules = useHasUnbuiltRules();
  if (jobState === "queued" || jobState === "running") return { state: jobState };
  if (latestJob?.errorCode === "needs_decision" && state !== "done")
    return { state: "ready", summary: "Needs your answer" };
  if (unfinishedJob?.failure || (jobState === "failed" && state !== "done")) return { state: "failed" };
  if (unfinishedJob && state !== "waiting") return { state: "paused", summary };
  if (step === "cohort" && state === "done" && hasUnbuiltRules)
    return { state: "stale", summary: "The rules were edited" };
  return { state, summary };
}

function StepLink({ step, stepNumber, isCurrent }: { step: StepId; stepNumber: number; isCurrent: boolean }) {
  const { state, summary } = useStepDisplayStatus(step);
  const { label, icon } = STEP_STATE_DISPLAY[state];
  return (
    <li>
      <a href={`#${step}`} className={`step ${state}`} aria-current={isCurrent ? "page" : undefined}>
        <span className="step-indicator" aria-hidden>
          {icon ?? stepNumber}
        </span>
        <span>
          {SCREEN_TITLES[step]}
          <small>{[label, summary].filter(Boolean).join(" · ")}</small>
        </span>
      </a>
    </li>
  );
}

export function Sidebar({ currentScreen, onStudyClose }: { currentScreen: ScreenId; onStudyClose: () => void }) {
  const { name, synthetic, steps } = useStudyStatus();
  const [isRunDialogOpen, setIsRunDialogOpen] = useState(false);
  const { requestClose, confirmationDialog } = useCloseStudy(onStudyClose);
  return (
    <nav className="sidebar" aria-label="Study">
      <div className="study-name">
        <Logo />
        <div>
          <strong title={name}>{name}</strong>
          {synthetic && <span className="badge">Synthetic data</span>}
        </div>
      </div>
      <ol>
        {STEP_IDS.map((step, index) => (
          <StepLink key={step} step={step} stepNumber={index + 1} isCurrent={step === currentScreen} />
        ))}
      </ol>
      <Button icon={Play} disabled={steps.import.state !== "done"} onClick={() => setIsRunDialogOpen(true)}>
        Run everything
      </Button>
      <div className="sidebar-footer">
        {FOOTER_LINKS.map(({ screen, Icon }) => (
          <a key={screen} href={`#${screen}`} aria-current={screen === currentScreen ? "page" : undefined}>
            <Icon /> {SCREEN_TITLES[screen]}
          </a>
        ))}
        <button type="button" onClick={requestClose}>
          <LogOut /> Close study
        </button>
        <div className="caption-row">
          <small>{DISCLAIMER}</small>
          <ThemeToggle />
        </div>
      </div>
      {isRunDialogOpen && <RunEverythingDialog onClose={() => setIsRunDialogOpen(false)} />}
      {confirmationDialog}
    </nav>
  );
}
