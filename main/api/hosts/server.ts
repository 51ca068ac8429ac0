import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { RPCHandler } from "@orpc/server/ws";
import { WebSocketServer } from "ws";
import { getErrorCode, UserError } from "../../lib/errors.ts";
import type { Engine } from "../engine.ts";
import { router } from "../router.ts";
import type { PageFiles } from "./built-page.ts";
import { getContentType, getPageHeaders } from "./page.ts";

export interface AppServer extends AsyncDisposable {
  url: string;
}

/** Serves the app on loopback only. The access token is in the URL path, because a cookie would reach every port of the host. */
export async function startAppServer(engine: Engine, files: PageFiles, port: number): Promise<AppServer> {
  engine.lockWhenIdle();
  const token = randomBytes(24).toString("base64url");
  const prefix = Buffer.from(`/${token}/`);

  /** Returns the URL path after the token, or undefined if the host, the origin or the token is wrong. */
  const authorizeRequest = ({ headers: { host, origin }, url = "", socket }: IncomingMessage): string | undefined => {
    const isOwnHost = ["127.0.0.1", "localhost"].some((hostname) => host === `${hostname}:${socket.localPort}`);
    if (!isOwnHost || (origin !== undefined && origin !== `http://${host}`)) return undefined;
    const requestPrefix = Buffer.from(url).subarray(0, prefix.length);
    if (requestPrefix.length !== prefix.length || !timingSafeEqual(requestPrefix, prefix)) return undefined;
    return url.slice(prefix.length).split("?")[0];
  };

  const server = createServer((request, response) => {
    const path = authorizeRequest(request);
    if (path === undefined)
      return void response.writeHead(403).end("Open the whole address that `triptych serve` printed.\n");
    const fileName = path || "index.html";
    if (!files.has(fileName)) return void response.writeHead(404).end();
    const headers = { ...getPageHeaders(`ws://${request.headers.host}`), "Content-Type": getContentType(fileName) };
    response.writeHead(200, headers).end(files.get(fileName));
  });
  const handler = new RPCHandler(router);
  const webSocketServer = new WebSocketServer({ noServer: true });
  server.on("upgrade", (request, socket, head) => {
    socket.on("error", () => {});
    if (authorizeRequest(request) !== "rpc" || !request.headers.origin)
      return void socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    webSocketServer.handleUpgrade(request, socket, head, (webSocket) => {
      webSocket.on("error", () => webSocket.terminate());
      void handler.upgrade(webSocket, { context: { engine } });
    });
  });

  await once(server.listen(port, "127.0.0.1"), "listening").catch((error: unknown) => {
    throw getErrorCode(error) === "EADDRINUSE"
      ? new UserError("busy", `Port ${port} is in use. Choose another, or leave --port out.`)
      : error;
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/${token}/`,
    async [Symbol.asyncDispose]() {
      for (const client of webSocketServer.clients) client.terminate();
      server.closeAllConnections();
      await server[Symbol.asyncDispose]();
    },
  };
}
