import { createContext } from "react";
import type { Api } from "../../main/api/router.ts";
import type { ApiOutput } from "../engine/engine.tsx";
import { useRequiredContext } from "../lib/required-context.ts";

type StudyStatus = ApiOutput<Api["studies"]["getStatus"]>;

export const StudyStatusContext = createContext<StudyStatus | null>(null);

/** Returns the open study's record counts, step states and unfinished jobs. */
export function useStudyStatus(): StudyStatus {
  return useRequiredContext(StudyStatusContext, "Workspace");
}
