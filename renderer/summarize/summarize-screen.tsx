import { useQuery } from "@tanstack/react-query";
import { FileText } from "lucide-react";
import { formatCount } from "../../main/lib/format.ts";
import { SETTING_LABELS } from "../../main/lib/validation.ts";
import { EXTRACTIVE, SummarizeOptions } from "../../main/summarize/options.ts";
import type { Prompts } from "../../main/summarize/prompts.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert, useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useSettings } from "../app/settings.tsx";
import { useStudyStatus } from "../app/study-status.ts";
import { UnbuiltRulesAlert, useHasUnbuiltRules } from "../cohort/unbuilt-rules.tsx";
import { Alert } from "../components/alert.tsx";
import { Button, NumberField } from "../components/controls.tsx";
import { Card, Collapsible, EmptyState, Screen } from "../components/layout.tsx";
import { POLL_DURING_JOBS, useEngine } from "../engine/engine.tsx";
import { AspectsEditor } from "./aspects-editor.tsx";
import { SummarizerSelector } from "./summarizer-selector.tsx";
import { SummaryReviewCard } from "./summary-review.tsx";

/** Enough notes to judge the summaries and to estimate the time of a full run. */
const PILOT_NOTE_COUNT = 20;

/** Returns equal strings for prompts that give the same summaries. The extractive summarizer reads no prompt text. */
function formatPromptKey(summarizer: string, prompts: Prompts | undefined): string {
  if (summarizer !== EXTRACTIVE) return JSON.stringify(prompts);
  return JSON.stringify(prompts?.aspects.map(({ name, sections, cues }) => [name, sections, cues]));
}

function SummarizeSettingsCard() {
  const { settings, updateSettings, languageModels } = useSettings();
  return (
    <Card title="Settings">
      <SummarizerSelector />
      {languageModels.length === 0 && (
        <small>
          The paper’s method needs a language model. Add one under <a href="#models">Models</a>.
        </small>
      )}
      <Collapsible title="Aspects and prompts">
        <AspectsEditor />
      </Collapsible>
      <Collapsible title="Advanced">
        <div className="fields">
          <NumberField
            label={SETTING_LABELS.maxTokens}
            hint="In tokens. The paper uses 512."
            schema={SummarizeOptions.shape.maxTokens}
            value={settings.maxTokens}
            onChange={(maxTokens) => updateSettings({ maxTokens })}
          />
        </div>
      </Collapsible>
    </Card>
  );
}

export function SummarizeScreen() {
  const { queries } = useEngine();
  const { steps, summaries, summarizer: lastSummarizer } = useStudyStatus();
  const { settings } = useSettings();
  const hasActiveJob = useHasActiveJob("summarize");
  const hasUnbuiltRules = useHasUnbuiltRules();
  const startJob = useStartJob();
  const savedPrompts = useQuery(queries.summaries.getPrompts.queryOptions()).data?.current;
  const qualityWarning = useQuery(queries.summaries.getQuality.queryOptions({ meta: POLL_DURING_JOBS })).data?.warning;

  const isWaiting = steps.summarize.state === "waiting";
  const isStale = steps.summarize.state === "stale";
  const matchesSavedSettings =
    formatPromptKey(settings.summarizer, settings.prompts ?? savedPrompts) ===
      formatPromptKey(settings.summarizer, savedPrompts) &&
    settings.summarizer === lastSummarizer?.choice &&
    settings.maxTokens === lastSummarizer.maxTokens;
  const upToDateCount = matchesSavedSettings && !isStale ? summaries.summarizedCount : 0;
  const remainingCount = summaries.totalCount - upToDateCount;
  const suggestsPilot =
    settings.summarizer !== EXTRACTIVE && upToDateCount < PILOT_NOTE_COUNT && summaries.totalCount > PILOT_NOTE_COUNT;
  const startSummarizing = (limit?: number) => startJob.mutate({ kind: "summarize", ...settings, limit });

  const startButtons = (
    <>
      <Button
        variant={suggestsPilot ? "secondary" : "primary"}
        disabled={hasActiveJob || hasUnbuiltRules || isWaiting}
        onClick={() => startSummarizing()}
      >
        Summarize {!isWaiting && !isStale && formatCount(remainingCount, "note")}
      </Button>
      {suggestsPilot && (
        <Button
          variant="primary"
          disabled={hasActiveJob || hasUnbuiltRules}
          onClick={() => startSummarizing(PILOT_NOTE_COUNT)}
        >
          Try {PILOT_NOTE_COUNT} notes first
        </Button>
      )}
    </>
  );
  return (
    <Screen
      title={SCREEN_TITLES.summarize}
      subtitle="Summarize each note three ways: a plain summary, its risk factors and its timeline."
      actions={remainingCount === 0 && !isWaiting ? <GoToButton screen="train" /> : startButtons}
    >
      <UnbuiltRulesAlert />
      <JobResultAlert screen="summarize" startError={startJob.error} />
      {matchesSavedSettings && qualityWarning && <Alert severity="warning">{qualityWarning}</Alert>}
      {isStale && (
        <Alert severity="warning">
          An import has changed the notes. Summarize again: only new and changed notes are processed.
        </Alert>
      )}
      {isWaiting ? (
        <EmptyState
          icon={FileText}
          title="No notes to summarize"
          actions={<GoToButton screen="import" variant="secondary" />}
        >
          Import notes, and check that some are eligible under the cohort’s rules.
        </EmptyState>
      ) : (
        <SummarizeSettingsCard />
      )}
      {summaries.summarizedCount > 0 && <SummaryReviewCard />}
    </Screen>
  );
}
