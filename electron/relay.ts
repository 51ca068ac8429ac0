// Supervises the engine process and forwards RPC messages between it and the renderer. It imports nothing from electron,
// so that it can be tested on plain Node.
import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import type { FrameFromEngine, FrameToEngine } from "../main/api/hosts/frames.ts";

/** The subset of Electron's MessagePortMain that the relay uses. */
export interface RendererPort {
  on(event: "message", listener: (event: { data: unknown }) => void): unknown;
  on(event: "close", listener: () => void): unknown;
  postMessage(data: string): void;
  start(): void;
  close(): void;
}

/** The engine is not restarted after MAX_CRASH_COUNT crashes within CRASH_WINDOW_MS. */
const MAX_CRASH_COUNT = 3;
const CRASH_WINDOW_MS = 30_000;

/** Emits "restarted" after it recovers from a crash, "failed" when the engine cannot run, and "busy" when jobs start or end. */
export class EngineRelay extends EventEmitter<{ restarted: []; failed: []; busy: [isBusy: boolean] }> {
  isBusy = false;
  readonly #nodePath: string;
  readonly #scriptPath: string;
  readonly #portsByConnectionId = new Map<number, RendererPort>();
  #child: ChildProcess | undefined;
  #nextConnectionId = 0;
  #crashTimesMs: number[] = [];
  #isStopping = false;

  constructor(nodePath: string, scriptPath: string) {
    super();
    this.#nodePath = nodePath;
    this.#scriptPath = scriptPath;
    this.#startEngine();
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Connects one loaded page to the engine. */
  attachPort(port: RendererPort): void {
    const connectionId = this.#nextConnectionId++;
    this.#portsByConnectionId.set(connectionId, port);
    port.on("message", ({ data }) => {
      if (typeof data === "string") this.#sendFrame({ link: connectionId, data });
    });
    port.on("close", () => {
      if (this.#portsByConnectionId.delete(connectionId)) this.#sendFrame({ link: connectionId, closed: true });
    });
    port.start();
  }

  /** Adds `paths`, which the user has picked or dropped, to the engine's path allowlist. */
  grantPaths(paths: string[]): void {
    this.#sendFrame({ grant: paths });
  }

  lockStudy(): void {
    this.#sendFrame({ lock: true });
  }

  /** Kills the engine. Its workers exit with it, and the work that they have committed is kept. */
  stop(): void {
    this.#isStopping = true;
    this.#child?.kill();
  }

  #sendFrame(frame: FrameToEngine): void {
    if (this.#child?.connected) this.#child.send(frame);
  }

  #setBusy(isBusy: boolean): void {
    this.isBusy = isBusy;
    this.emit("busy", isBusy);
  }

  #startEngine(): void {
    try {
      // `fork` would run the Electron binary as Node, which the RunAsNode fuse forbids.
      this.#child = spawn(this.#nodePath, [this.#scriptPath], {
        stdio: ["ignore", "ignore", "ignore", "ipc"],
        windowsHide: true,
      });
    } catch {
      // `spawn` throws synchronously for all but a few error codes, such as when a policy or a virus scanner blocks Node.
      setImmediate(() => this.emit("failed"));
      return;
    }
    this.#child.on("message", (frame: FrameFromEngine) => {
      if ("busy" in frame) this.#setBusy(frame.busy);
      else this.#portsByConnectionId.get(frame.link)?.postMessage(frame.data);
    });
    // Any other spawn failure, or a failed write, is followed by "close".
    this.#child.on("error", () => {});
    this.#child.once("close", () => {
      const ports = [...this.#portsByConnectionId.values()];
      this.#portsByConnectionId.clear();
      for (const port of ports) port.close();
      this.#setBusy(false);
      if (!this.#isStopping) this.#recoverFromCrash();
    });
  }

  #recoverFromCrash(): void {
    const nowMs = Date.now();
    this.#crashTimesMs = [...this.#crashTimesMs.filter((timeMs) => nowMs - timeMs < CRASH_WINDOW_MS), nowMs];
    if (this.#crashTimesMs.length >= MAX_CRASH_COUNT) {
      this.emit("failed");
      return;
    }
    this.#startEngine();
    this.emit("restarted");
  }
}
