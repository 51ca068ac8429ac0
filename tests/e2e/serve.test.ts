import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { startServer } from "../support/app-driver.ts";

async function getStatusCode(url: string, headers = {}): Promise<number | undefined> {
  const [response] = (await once(get(url, { headers }), "response")) as [IncomingMessage];
  return response.resume().statusCode;
}

async function canOpenWebSocket(url: string, origin: string | undefined): Promise<boolean> {
  const socket = new WebSocket(url, { origin });
  try {
    await once(socket, "open");
  } catch {
    return false;
  }
  socket.close();
  return true;
}

test("the server accepts only requests with its own host, token and origin", async () => {
  const [url, otherServerUrl] = await Promise.all([
    startServer("main/cli/main.ts", "serve"),
    startServer("tests/support/serve-cached-renderer.ts"),
  ]);
  const { origin, hostname } = new URL(url);
  const wrongTokenUrl = origin + new URL(otherServerUrl).pathname;
  expect(hostname).toBe("127.0.0.1");
  expect(await getStatusCode(url)).toBe(200);
  expect(await getStatusCode(`${url}..%2Fpackage.json`)).toBe(404);
  expect(await getStatusCode(`${origin}/`)).toBe(403);
  expect(await getStatusCode(wrongTokenUrl)).toBe(403);
  expect(await getStatusCode(url, { host: "rebound.example" })).toBe(403);
  expect(await getStatusCode(url, { origin: "http://other.example" })).toBe(403);

  expect(await canOpenWebSocket(`${url}rpc`, origin)).toBe(true);
  expect(await canOpenWebSocket(`${url}rpc`, new URL(otherServerUrl).origin)).toBe(false);
  expect(await canOpenWebSocket(`${url}rpc`, undefined)).toBe(false);
  expect(await canOpenWebSocket(`${wrongTokenUrl}rpc`, origin)).toBe(false);
});
