import { useSyncExternalStore } from "react";

type Theme = "light" | "dark";

const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const themeEvents = new EventTarget();
// `matches` is read only once, because Chromium fires no "change" event for a change that a read has already observed.
let systemTheme: Theme = darkModeQuery.matches ? "dark" : "light";
let userTheme: Theme | undefined;

function getTheme(): Theme {
  return userTheme ?? systemTheme;
}

export function applyTheme(): void {
  document.documentElement.dataset.theme = getTheme();
  themeEvents.dispatchEvent(new Event("change"));
}

/** Overrides the system's theme until the page reloads. */
export function toggleTheme(): void {
  userTheme = getTheme() === "dark" ? "light" : "dark";
  applyTheme();
}

darkModeQuery.addEventListener("change", ({ matches }) => {
  systemTheme = matches ? "dark" : "light";
  applyTheme();
});

function subscribeToTheme(onChange: () => void): () => void {
  themeEvents.addEventListener("change", onChange);
  return () => themeEvents.removeEventListener("change", onChange);
}

export function useTheme(): Theme {
  return useSyncExternalStore(subscribeToTheme, getTheme);
}
