import { useSyncExternalStore } from "react";

export const SCREEN_TITLES = {
  import: "Import",
  cohort: "Cohort",
  summarize: "Summarize",
  train: "Train",
  evaluate: "Evaluate",
  review: "Review",
  score: "Score",
  deploy: "Deploy",
  notes: "Notes",
  models: "Models",
  security: "Backup and security",
  help: "Help",
};
export type ScreenId = keyof typeof SCREEN_TITLES;

/** The screens that are steps of the pipeline, in order. */
export const STEP_IDS = ["import", "cohort", "summarize", "train", "evaluate", "score", "deploy"] as const;
export type StepId = (typeof STEP_IDS)[number];

export function isStepId(screen: ScreenId): screen is StepId {
  return STEP_IDS.some((step) => step === screen);
}

const SCREEN_IDS = Object.keys(SCREEN_TITLES) as ScreenId[];

function subscribeToHash(onChange: () => void): () => void {
  window.addEventListener("hashchange", onChange);
  return () => window.removeEventListener("hashchange", onChange);
}

/** Returns the screen in the URL's hash, where it survives a reload. The URL never contains patient data. */
export function useRoute(): ScreenId | undefined {
  return useSyncExternalStore(subscribeToHash, () => SCREEN_IDS.find((screen) => `#${screen}` === location.hash));
}

export function navigateTo(screen: ScreenId): void {
  location.hash = screen;
}

export function clearRoute(): void {
  location.hash = "";
}
