import { createTanstackQueryUtils, type RouterUtils } from "@orpc/tanstack-query";
import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createContext, type ReactNode, useEffect, useState } from "react";
import type { Api } from "../../main/api/router.ts";
import type { JobStatus } from "../../main/jobs/job-status.ts";
import type { QueueState } from "../../main/jobs/queue.ts";
import { Alert } from "../components/alert.tsx";
import { useRequiredContext } from "../lib/required-context.ts";
import { connectToEngine } from "./connect.ts";
import { useShellEvents } from "./desktop.ts";

/** The resolved value of an API procedure. */
export type ApiOutput<Procedure extends (...args: never[]) => unknown> = Awaited<ReturnType<Procedure>>;

interface EngineSnapshot {
  /** Null if no study is open. */
  studyDirectory: string | null;
  isLocked: boolean;
  /** Indexed by job ID. Empty while the study is locked. */
  jobs: JobStatus[];
  queueState: QueueState;
}

interface EngineConnection extends EngineSnapshot {
  api: Api;
  /** Builds `useQuery` options for each procedure of `api`. */
  queries: RouterUtils<Api>;
  /** Whether any job is queued or running. */
  isBusy: boolean;
  /** Whether the shell has restarted the engine after a crash. */
  hasRestarted: boolean;
}

/** The `meta` of a query whose data a running job changes. Such a query is refetched every POLL_INTERVAL_MS of a job. */
export const POLL_DURING_JOBS = { pollDuringJobs: true };
const POLL_INTERVAL_MS = 2500;

const queryClient = new QueryClient({
  defaultOptions: {
    // The engine is local, so requests must not wait for `navigator.onLine`.
    queries: { retry: false, staleTime: Infinity, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

const EngineContext = createContext<EngineConnection | null>(null);

export function useEngine(): EngineConnection {
  return useRequiredContext(EngineContext, "EngineProvider");
}

/** Returns a function that, given each new snapshot, clears or invalidates the cached queries that it makes stale. */
function createCacheInvalidator(): (snapshot: EngineSnapshot) => void {
  let previous = { studyDirectory: null as string | null, jobStates: "", timeMs: 0 };
  return ({ studyDirectory, isLocked, jobs }) => {
    const current = { studyDirectory, jobStates: jobs.map(({ state }) => state).join(), timeMs: performance.now() };
    if (studyDirectory !== previous.studyDirectory || isLocked) {
      queryClient.clear();
    } else if (current.jobStates !== previous.jobStates) {
      void queryClient.invalidateQueries();
    } else if (current.timeMs - previous.timeMs > POLL_INTERVAL_MS) {
      void queryClient.invalidateQueries(
        { predicate: ({ meta }) => meta?.pollDuringJobs === true },
        { cancelRefetch: false },
      );
    } else {
      return;
    }
    previous = current;
  };
}

async function watchEngine(api: Api, signal: AbortSignal, onSnapshot: (snapshot: EngineSnapshot) => void) {
  const invalidateCache = createCacheInvalidator();
  for await (const { studyDirectory, isLocked, run, jobs } of await api.jobs.watch(undefined, { signal })) {
    const snapshot = { studyDirectory, isLocked, queueState: run, jobs };
    invalidateCache(snapshot);
    onSnapshot(snapshot);
  }
}

export function EngineProvider({ children }: { children: ReactNode }) {
  const [connection, setConnection] = useState<EngineConnection | "disconnected">();
  const [restartCount, setRestartCount] = useState(0);

  useShellEvents({ "engine-restarted": () => setRestartCount((count) => count + 1) });
  useEffect(() => {
    const controller = new AbortController();
    queryClient.clear();
    void connectToEngine(() => setConnection("disconnected"))
      .then(({ api }) => {
        const client = { api, queries: createTanstackQueryUtils(api), hasRestarted: restartCount > 0 };
        return watchEngine(api, controller.signal, (snapshot) =>
          setConnection({ ...client, ...snapshot, isBusy: snapshot.queueState === "running" }),
        );
      })
      // A lost connection is reported by the socket's "close" event or by the shell.
      .catch(() => {});
    return () => controller.abort();
  }, [restartCount]);

  if (connection === undefined) return null;
  if (connection === "disconnected") {
    return (
      <main className="centered">
        <h1>Triptych has stopped</h1>
        <Alert severity="error">
          Progress is saved. Run <code>triptych serve</code> again, and open the new address that it prints.
        </Alert>
      </main>
    );
  }
  return (
    <QueryClientProvider client={queryClient}>
      <EngineContext value={connection}>{children}</EngineContext>
    </QueryClientProvider>
  );
}
