/** The limit rises by one after each run of this many successes. */
const SUCCESSES_PER_INCREASE = 40;

/** Disposing a permit releases it. */
export interface ConcurrencyPermit extends Disposable {
  /** Whether no other permit has been held at any time since this one was acquired. */
  isExclusive(): boolean;
  /** Reports a context overflow that other requests may have caused, which halves the limit. */
  recordOverflow(): void;
}

/**
 * A semaphore whose limit follows additive increase and multiplicative decrease.
 * A server whose slots share one KV cache can hold fewer long notes than it has slots.
 */
export class ConcurrencyLimiter {
  readonly #maxLimit: number;
  readonly #waiters: (() => void)[] = [];
  #limit: number;
  #activeCount = 0;
  #acquiredCount = 0;
  #successCount = 0;

  constructor(maxLimit: number) {
    this.#maxLimit = maxLimit;
    this.#limit = maxLimit;
  }

  async acquire(): Promise<ConcurrencyPermit> {
    while (this.#activeCount >= this.#limit) await new Promise<void>((resolve) => this.#waiters.push(resolve));
    const wasIdle = this.#activeCount === 0;
    const initialLimit = this.#limit;
    const permitNumber = ++this.#acquiredCount;
    this.#activeCount++;
    return {
      isExclusive: () => wasIdle && this.#acquiredCount === permitNumber,
      recordOverflow: () => {
        // One overflow fails every active request, and must lower the limit only once.
        if (this.#limit >= initialLimit) this.#limit = Math.max(1, Math.min(this.#limit, this.#activeCount) >> 1);
        this.#successCount = 0;
      },
      [Symbol.dispose]: () => {
        this.#activeCount--;
        for (const resolve of this.#waiters.splice(0)) resolve();
      },
    };
  }

  recordSuccess(): void {
    if (++this.#successCount % SUCCESSES_PER_INCREASE === 0) this.#limit = Math.min(this.#maxLimit, this.#limit + 1);
  }
}
