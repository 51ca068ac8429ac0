// The only code that sends patient text off this machine. Only the command line's `--server` flag reaches it.
import { once } from "node:events";
import { type IncomingMessage, request as sendHttpRequest } from "node:http";
import { Agent, request as sendHttpsRequest } from "node:https";
import { createSecureContext, getCACertificates } from "node:tls";
import { getErrorCode, UserError } from "../../lib/errors.ts";

/** A busy server can send nothing for many minutes. `fetch` is not used because it times out after five. */
const SOCKET_TIMEOUT_MS = 2 * 3600_000;
const LOOPBACK_HOSTNAME = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const CERTIFICATE_ERROR_CODE = /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)/;

/** Validates a server's URL, and returns the base URL of its API, which ends in "/v1/". Errors never quote credentials. */
export function parseServerUrl(text: string): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new UserError("invalid_argument", "The server URL (--server) must start with https://.");
  if (url.username || url.password || url.search) {
    throw new UserError(
      "invalid_argument",
      "The server URL (--server) must not contain credentials or a query. Put the API key in TRIPTYCH_SERVER_KEY.",
    );
  }
  if (url.protocol === "http:" && !LOOPBACK_HOSTNAME.test(url.hostname)) {
    throw new UserError(
      "permission_denied",
      `The server URL (--server) must use HTTPS unless its host is loopback; got ${url.origin}.`,
    );
  }
  // A path that starts with "//" would be parsed as another host.
  const basePath = url.pathname.replace(/\/(v1\/?)?$/, "").replace(/^\/+/, "/");
  return new URL(`${basePath}/v1/`, url.origin);
}

/** An HTTP client for one OpenAI-compatible server. Disposing it aborts its open requests. */
export class ServerConnection implements Disposable {
  readonly origin: string;
  readonly #baseUrl: URL;
  readonly #httpsAgent: Agent | undefined;
  readonly #abortController = new AbortController();

  constructor(serverUrl: string) {
    this.#baseUrl = parseServerUrl(serverUrl);
    this.origin = this.#baseUrl.origin;
    if (this.#baseUrl.protocol === "http:") return;
    // A hospital's own certificate authority is in the system store, which Node does not use by default.
    const ca = [...getCACertificates("default"), ...getCACertificates("system")];
    this.#httpsAgent = new Agent({ keepAlive: true, secureContext: createSecureContext({ ca }) });
  }

  /**
   * Sends a POST if there is a `body`, and else a GET. Rejects with a `UserError` if a retry cannot help.
   * Callers must not show the response body, because a server can quote the prompt in it.
   */
  async sendRequest(path: string, body?: object): Promise<IncomingMessage> {
    const apiKey = process.env.TRIPTYCH_SERVER_KEY;
    const request = (this.#httpsAgent ? sendHttpsRequest : sendHttpRequest)(new URL(path, this.#baseUrl), {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) },
      agent: this.#httpsAgent,
      timeout: SOCKET_TIMEOUT_MS,
      // A signal for each request keeps the listener count of the shared one below Node's warning limit.
      signal: AbortSignal.any([this.#abortController.signal]),
    });
    // Once the response has started, its reader gets any error.
    request.on("timeout", () => request.destroy()).on("error", () => {});
    const [response] = (await once(request.end(JSON.stringify(body)), "response").catch((error: unknown) =>
      Promise.reject(this.#translateError(error)),
    )) as [IncomingMessage];
    const status = response.statusCode!;
    if (status >= 300 && status < 400) {
      throw new UserError(
        "permission_denied",
        `${this.origin} returned a redirect (HTTP ${status}), and Triptych follows no redirect. Pass the final URL to --server.`,
      );
    }
    if (status === 401 || status === 403) {
      throw new UserError(
        "permission_denied",
        `${this.origin} rejected the API key (HTTP ${status}). Set TRIPTYCH_SERVER_KEY.`,
      );
    }
    return response.setEncoding("utf8");
  }

  [Symbol.dispose](): void {
    this.#abortController.abort();
    this.#httpsAgent?.destroy();
  }

  /** Returns a `UserError` for a failure that is not worth a retry, and else `error` itself. */
  #translateError(error: unknown): unknown {
    if (this.#abortController.signal.aborted) return new UserError("cancelled", "The job has ended.");
    const errorCode = getErrorCode(error) ?? "";
    if (!CERTIFICATE_ERROR_CODE.test(errorCode)) return error;
    return new UserError(
      "permission_denied",
      `The certificate of ${this.origin} is not trusted (${errorCode}). Have its certificate authority added to this machine's trust store, or name the authority's PEM file in NODE_EXTRA_CA_CERTS.`,
    );
  }
}
