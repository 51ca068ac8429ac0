import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout } from "node:timers/promises";

const HEALTH_POLL_INTERVAL_MS = 100;

async function findFreePort(): Promise<number> {
  await using server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return (server.address() as AddressInfo).port;
}

function isHealthy(url: string): Promise<boolean> {
  return fetch(`${url}/health`).then(
    ({ ok }) => ok,
    () => false,
  );
}

/** Starts llama-server on loopback, and waits until it has loaded its model. Disposing the result kills it. */
export async function startLlamaServer(
  executablePath: string,
  flags: (string | number)[],
): Promise<{ url: string } & Disposable> {
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const server = spawn(executablePath, ["--host", "127.0.0.1", "--port", port, ...flags].map(String), {
    stdio: "ignore",
  });
  while (!(await isHealthy(url))) {
    const exitStatus = server.exitCode ?? server.signalCode;
    if (exitStatus !== null) throw new Error(`${executablePath} exited with ${exitStatus} before it was ready.`);
    await setTimeout(HEALTH_POLL_INTERVAL_MS);
  }
  return { url, [Symbol.dispose]: () => void server.kill("SIGKILL") };
}
