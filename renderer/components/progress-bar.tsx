import { formatDuration } from "../../main/lib/format.ts";
import type { ProgressUpdate } from "../../main/lib/progress.ts";

/** The bar is indeterminate until `progress.fraction` is above 0. */
export function ProgressBar({ progress }: { progress: ProgressUpdate | null }) {
  const { phase = "Starting", fraction = 0, detail = "", remainingSeconds = null } = progress ?? {};
  return (
    <div className="progress">
      <div>
        <strong>{phase}</strong>
        <span>{detail}</span>
        <span>{remainingSeconds === null ? "" : `About ${formatDuration(remainingSeconds)} left`}</span>
      </div>
      <progress aria-label={phase} value={fraction > 0 ? fraction : undefined} />
    </div>
  );
}
