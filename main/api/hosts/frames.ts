// IPC messages between the Electron shell and the engine. RPC data are strings, because the channel corrupts typed arrays.

/** `link` identifies one page load. A reload gets a new id, so that late responses to the old page are dropped. */
export type FrameToEngine =
  | { link: number; data: string }
  | { link: number; closed: true }
  | { grant: string[] }
  | { lock: true };

export type FrameFromEngine = { link: number; data: string } | { busy: boolean };
