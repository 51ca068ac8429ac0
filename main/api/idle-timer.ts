const DEFAULT_TIMEOUT_MINUTES = 15;
const CHECK_INTERVAL_MS = 1000;

/** Returns how long a study can be idle before it locks. A site can change the timeout, but not disable it. */
export function getIdleTimeoutMinutes(): number {
  const minutes = Number(process.env.TRIPTYCH_IDLE_MINUTES);
  return minutes > 0 && Number.isFinite(minutes) ? minutes : DEFAULT_TIMEOUT_MINUTES;
}

function readClocks() {
  return { wallMs: Date.now(), monotonicMs: performance.now() };
}

/** Calls `onIdle` at each check that finds the timeout exceeded since the last `restart`. */
export class IdleTimer implements Disposable {
  readonly #onIdle: () => void;
  readonly #interval = setInterval(() => this.check(), CHECK_INTERVAL_MS).unref();
  #lastActivity = readClocks();

  constructor(onIdle: () => void) {
    this.#onIdle = onIdle;
  }

  check(): void {
    // The monotonic clock stops while the machine is suspended, and the wall clock can be set back.
    const { wallMs, monotonicMs } = readClocks();
    const idleMs = Math.max(wallMs - this.#lastActivity.wallMs, monotonicMs - this.#lastActivity.monotonicMs);
    if (idleMs > getIdleTimeoutMinutes() * 60_000) this.#onIdle();
  }

  restart(): void {
    this.#lastActivity = readClocks();
  }

  [Symbol.dispose](): void {
    clearInterval(this.#interval);
  }
}
