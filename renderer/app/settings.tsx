import { useQuery, useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, useRef, useState } from "react";
import type { Api } from "../../main/api/router.ts";
import type { LibraryModel } from "../../main/models/library.ts";
import type { DraftSettings } from "../../main/pipeline/draft-settings.ts";
import type { PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { EXTRACTIVE } from "../../main/summarize/options.ts";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { useRequiredContext } from "../lib/required-context.ts";
import { useStudyStatus } from "./study-status.ts";

/** The settings that the step screens share with "Run everything". `prompts` and `rules` are absent until the user edits them. */
export type PipelineFormSettings = Required<Omit<DraftSettings, "prompts" | "rules">> &
  Pick<DraftSettings, "prompts" | "rules">;

interface SettingsContextValue {
  settings: PipelineFormSettings;
  updateSettings: (changes: DraftSettings) => void;
  /** Why the saved draft cannot be read. The settings are then the study's own. */
  draftError: Error | null;
  languageModels: LibraryModel[];
  encoders: LibraryModel[];
  builtInClassifiers: ApiOutput<Api["training"]["listBuiltInModels"]>;
}

const SettingsContext = createContext<SettingsContextValue | null>(null);

export function useSettings(): SettingsContextValue {
  return useRequiredContext(SettingsContext, "SettingsProvider");
}

/**
 * Returns the draft settings, with optimistic updates; `draft` is undefined until they have loaded.
 * The study stores them, so they survive a reload, a lock and Close study.
 */
function useDraftSettings() {
  const { api, queries } = useEngine();
  const queryClient = useQueryClient();
  const queryOptions = queries.draftSettings.read.queryOptions();
  const { data: savedSettings, isPending, error } = useQuery(queryOptions);
  const [unsavedChanges, setUnsavedChanges] = useState<DraftSettings>({});
  const unsavedChangesRef = useRef(unsavedChanges);
  const storeUnsavedChanges = (changes: DraftSettings) => {
    unsavedChangesRef.current = changes;
    setUnsavedChanges(changes);
  };
  const updateDraft = (changes: DraftSettings) => {
    const sentChanges = { ...unsavedChangesRef.current, ...changes };
    storeUnsavedChanges(sentChanges);
    const changedNames = Object.keys(sentChanges) as (keyof DraftSettings)[];
    const revertedNames = changedNames.filter((name) => sentChanges[name] === undefined);
    api.draftSettings.update({ changes: sentChanges, revertedNames }).then(
      (updatedSettings) => {
        queryClient.setQueryData(queryOptions.queryKey, updatedSettings);
        if (unsavedChangesRef.current === sentChanges) storeUnsavedChanges({});
      },
      // The changes stay in this window and are sent again with the next update. The next job reports a full disk.
      () => {},
    );
  };
  return { draft: isPending ? undefined : { ...savedSettings, ...unsavedChanges }, updateDraft, error };
}

export function SettingsProvider({ children }: { children: ReactNode }) {
  const { summarizer: lastSummarizer, isSampleStudy } = useStudyStatus();
  const { queries } = useEngine();
  const { data: library } = useQuery(queries.models.list.queryOptions());
  const builtInClassifiers = useQuery(queries.training.listBuiltInModels.queryOptions()).data ?? [];
  const { draft, updateDraft, error: draftError } = useDraftSettings();
  if (!draft) return null;

  const libraryModels = library?.models ?? [];
  const languageModels = libraryModels.filter(({ kind }) => kind === "language model");
  const encoders = libraryModels.filter(({ kind }) => kind === "encoder");
  const builtInNames = builtInClassifiers.map(({ name }) => name);
  // A model in the draft may since have been removed from the library.
  const availableModels = new Set([
    EXTRACTIVE,
    lastSummarizer?.isAvailable && lastSummarizer.choice,
    ...libraryModels.map(({ path }) => path),
    ...builtInNames,
  ]);
  const getSummarizer = () => {
    if (draft.summarizer && availableModels.has(draft.summarizer)) return draft.summarizer;
    if (lastSummarizer?.isAvailable) return lastSummarizer.choice;
    // The sample study is a quick demonstration, so its defaults exclude the models that take hours.
    return isSampleStudy ? EXTRACTIVE : (languageModels.at(-1)?.path ?? EXTRACTIVE);
  };
  const defaultEncoders = library?.defaultEncoder && !isSampleStudy ? [library.defaultEncoder] : [];
  const settings: PipelineFormSettings = {
    maxTokens: lastSummarizer?.maxTokens ?? 512,
    zeroShot: false,
    votesOnly: false,
    classWeights: false,
    seeds: 5,
    epochs: 3,
    device: "auto",
    ...draft,
    summarizer: getSummarizer(),
    classifiers: draft.classifiers?.filter((name) => availableModels.has(name)) ?? [
      ...builtInNames,
      ...defaultEncoders,
    ],
  };
  return (
    <SettingsContext
      value={{ settings, updateSettings: updateDraft, draftError, languageModels, encoders, builtInClassifiers }}
    >
      {children}
    </SettingsContext>
  );
}

export function buildTrainingConfig(settings: PipelineFormSettings): PipelineConfigInput {
  const runsZeroShot = settings.zeroShot && settings.summarizer !== EXTRACTIVE;
  return { train: [settings], zeroShot: runsZeroShot ? { llm: settings.summarizer } : undefined };
}
