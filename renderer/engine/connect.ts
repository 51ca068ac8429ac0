import { createORPCClient } from "@orpc/client";
import { RPCLink as MessagePortLink } from "@orpc/client/message-port";
import { RPCLink as WebSocketLink } from "@orpc/client/websocket";
import { ENGINE_PORT_MESSAGE } from "../../electron/bridge.ts";
import type { Api } from "../../main/api/router.ts";
import { desktop } from "./desktop.ts";

function receiveEnginePort(requestPort: () => void): Promise<MessagePort> {
  return new Promise((resolve) => {
    const handleMessage = ({ source, data, ports: [port] }: MessageEvent) => {
      if (source !== window || data !== ENGINE_PORT_MESSAGE || !port) return;
      window.removeEventListener("message", handleMessage);
      port.start();
      resolve(port);
    };
    window.addEventListener("message", handleMessage);
    requestPort();
  });
}

/**
 * Connects through the shell's relay in the desktop app, and through a WebSocket in a browser.
 * The client is wrapped in an object because it is a proxy with every property, so a promise would treat it as a thenable.
 */
export async function connectToEngine(onSocketClose: () => void): Promise<{ api: Api }> {
  if (desktop.requestEnginePort) {
    const port = await receiveEnginePort(desktop.requestEnginePort);
    return { api: createORPCClient(new MessagePortLink({ port })) };
  }
  const websocket = new WebSocket(`ws://${location.host}${location.pathname}rpc`);
  websocket.addEventListener("close", onSocketClose);
  return { api: createORPCClient(new WebSocketLink({ websocket })) };
}
