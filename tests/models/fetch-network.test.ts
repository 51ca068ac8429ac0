// Every hub and proxy here is a server on loopback that the test starts.
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { fetchModel } from "../../main/models/fetch.ts";
import { runCli } from "../support/cli.ts";
import { createTempDirectory } from "../support/temp-files.ts";

/** Returns the port. */
async function startServer(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

test("an interrupted download resumes, within the command and in the next one", async () => {
  const content = "0123456789".repeat(3);
  const requestedOffsets: number[] = [];
  const hub = createServer(({ method, headers }, response) => {
    const etag = `"${hash("sha256", content)}"`;
    if (method === "HEAD") return void response.writeHead(200, { etag }).end();
    const offset = Number(/\d+/.exec(headers.range ?? "0"));
    // The first two connections end after 10 bytes, and the third after none.
    const byteCount = [10, 10, 0][requestedOffsets.push(offset) - 1];
    response.writeHead(offset > 0 ? 206 : 200, { "content-length": content.length - offset }).flushHeaders();
    if (byteCount === undefined) return void response.end(content.slice(offset));
    response.write(content.slice(offset, offset + byteCount));
    if (byteCount === 0) response.socket!.end();
    else closeConnection = () => response.socket?.end();
  });
  let closeConnection = () => {};
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${await startServer(hub)}`);
  // An error discards the bytes that the client has not read yet, so the hub waits until it has.
  const progress = new ProgressReporter();
  vi.spyOn(progress, "advance").mockImplementation(() => Promise.resolve(closeConnection()));
  const directory = createTempDirectory();
  const fetchOnce = () =>
    fetchModel({ name: "m.gguf", repository: "a/b", files: ["m.gguf"], format: "gguf" }, directory, progress);

  await expect(fetchOnce()).rejects.toThrow(/was interrupted: .+\. Run the command again to resume/);
  expect(readFileSync(await fetchOnce(), "utf8")).toBe(content);
  expect(requestedOffsets).toEqual([0, 10, 20, 20]);
});

test("fetch uses the site's proxy and certificate authority, and refuses a FAT32 drive before it downloads", async () => {
  const keyPath = join(createTempDirectory(), "key.pem");
  const certificatePath = join(createTempDirectory(), "certificate.pem");
  const requestArguments = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=DNS:localhost";
  execFileSync("openssl", [...requestArguments.split(" "), "-keyout", keyPath, "-out", certificatePath], {
    stdio: "ignore",
  });
  const methods: unknown[] = [];
  const hubPort = await startServer(
    createHttpsServer({ key: readFileSync(keyPath), cert: readFileSync(certificatePath) }, ({ method }, response) => {
      methods.push(method);
      response.writeHead(302, { location: "/storage", "x-linked-size": 4_368_439_584 }).end();
    }),
  );
  let tunnelCount = 0;
  const proxyPort = await startServer(
    createServer().on("connect", (_request, socket) => {
      tunnelCount++;
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(hubPort, "127.0.0.1"), socket, () => {});
    }),
  );
  const runFetch = async (env: NodeJS.ProcessEnv) => {
    const command = runCli(["models", "fetch", "--out", createTempDirectory()], {
      HF_ENDPOINT: `https://localhost:${hubPort}`,
      https_proxy: `user:secret@127.0.0.1:${proxyPort}`,
      no_proxy: "",
      NO_PROXY: "",
      ...env,
    });
    // The file size limit of FAT32.
    execFileSync("prlimit", [`--pid=${command.child.pid}`, `--fsize=${2 ** 32 - 1}`]);
    return (await command).stderr;
  };

  const untrustedOutput = await runFetch({});
  expect(untrustedOutput).toMatch(/cannot be reached: self-signed certificate.*NODE_EXTRA_CA_CERTS/s);
  expect(untrustedOutput).not.toContain("secret");
  // On Linux, SSL_CERT_FILE sets the system's trust store.
  expect(await runFetch({ SSL_CERT_FILE: certificatePath })).toMatch(
    /4.4 GB, which is too large for a FAT32 drive, and/,
  );
  expect(methods).toEqual(["HEAD"]);
  expect(tunnelCount).toBe(2);
});
