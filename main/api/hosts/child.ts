// The engine's entry point as a child process of the Electron shell.
import { MessageChannel, type MessagePort } from "node:worker_threads";
import { RPCHandler } from "@orpc/server/message-port";
import { Engine } from "../engine.ts";
import { router } from "../router.ts";
import type { FrameFromEngine, FrameToEngine } from "./frames.ts";

const engine = new Engine({ enforcePathAllowlist: true });
engine.lockWhenIdle();
const handler = new RPCHandler(router);
const portsByLink = new Map<number, MessagePort>();
const sendFrame = (frame: FrameFromEngine) => process.send?.(frame);

function getOrCreatePort(link: number): MessagePort {
  return portsByLink.getOrInsertComputed(link, () => {
    const { port1, port2 } = new MessageChannel();
    handler.upgrade(port2, { context: { engine } });
    return port1.on("message", (data: string) => sendFrame({ link, data }));
  });
}

process.on("message", (frame: FrameToEngine) => {
  if ("grant" in frame) for (const path of frame.grant) engine.pathAllowlist.allowPath(path);
  else if ("lock" in frame) engine.lock();
  else if ("data" in frame) getOrCreatePort(frame.link).postMessage(frame.data);
  else {
    portsByLink.get(frame.link)?.close();
    portsByLink.delete(frame.link);
  }
});

let wasBusy = false;
engine.on("change", () => {
  const isBusy = engine.current?.queue.isBusy ?? false;
  if (isBusy !== wasBusy) sendFrame({ busy: isBusy });
  wasBusy = isBusy;
});

process.on("disconnect", () => process.exit());
