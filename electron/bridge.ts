// The desktop features that the renderer uses, apart from the engine. The preload script exposes them as `window.triptych`.

export interface PickRequest {
  kind: "files" | "directory";
  /** The dialog's title. */
  title: string;
}

/** A menu command, or the notification that the engine process was restarted. */
export type ShellEvent = "new-study" | "open-study" | "close-study" | "import" | "models" | "help" | "engine-restarted";

export interface DesktopBridge {
  /** Returns the path of a dropped file and grants the engine access to it. Returns "" if the file is not on disk. */
  getPathForFile(file: File): string;
  /** Shows the system's file dialog. Resolves to an empty array if the user cancels. */
  pickPaths(request: PickRequest): Promise<string[]>;
  /** Requests a MessagePort to the engine. It arrives in a window message, because a port cannot cross the context bridge. */
  requestEnginePort(): void;
  /** Returns the function that unsubscribes `listener`. */
  subscribe(listener: (event: ShellEvent) => void): () => void;
  /** Shows a system notification, unless the window has focus. */
  showNotification(text: string): void;
  showInFileManager(path: string): void;
}

export const IPC_CHANNELS = {
  connectEngine: "connect-engine",
  grantPath: "grant-path",
  pickPaths: "pick-paths",
  shellEvent: "shell-event",
  showNotification: "show-notification",
  showInFileManager: "show-in-file-manager",
};

/** The `data` of the window message that carries the engine's port. */
export const ENGINE_PORT_MESSAGE = "triptych-engine-port";
