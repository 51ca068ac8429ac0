// Node ignores a hospital's proxy and certificate authority unless it is told to use them.
import { execFile } from "node:child_process";
import { setGlobalProxyFromEnv } from "node:http";
import { getCACertificates, setDefaultCACertificates } from "node:tls";
import { promisify } from "node:util";
import { UserError } from "../lib/errors.ts";

const PROXY_LOOKUP_TIMEOUT_MS = 20_000;
/** Evaluates Internet Options, including an automatic configuration script. It prints nothing for a direct connection. */
const WINDOWS_PROXY_SCRIPT = `
  $proxy = [Net.WebRequest]::GetSystemWebProxy()
  if (-not $proxy.IsBypassed($env:TRIPTYCH_URL)) { $proxy.GetProxy($env:TRIPTYCH_URL).AbsoluteUri }`;

/** Returns undefined for a direct connection, and if the site's policy blocks PowerShell. */
async function findWindowsProxy(url: string): Promise<string | undefined> {
  const result = await promisify(execFile)("powershell.exe", ["-NoProfile", "-Command", WINDOWS_PROXY_SCRIPT], {
    env: { ...process.env, TRIPTYCH_URL: url },
    timeout: PROXY_LOOKUP_TIMEOUT_MS,
    windowsHide: true,
  }).catch(() => undefined);
  return result?.stdout.trim() || undefined;
}

/** Other tools accept "proxy:8080", so sites set it that way. */
function normalizeProxyUrl(proxy: string | undefined): string | undefined {
  if (!proxy) return undefined;
  const url = URL.parse(proxy.includes("://") ? proxy : `http://${proxy}`);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.href;
  // The value is not quoted, because it can hold a password.
  throw new UserError("invalid_argument", "HTTPS_PROXY and HTTP_PROXY must have the form http://HOST:PORT.");
}

/**
 * Makes `fetch` trust the operating system's certificate authorities, and use the proxy of the environment or else that
 * of Windows for `url`. Returns the HTTPS proxy's host, if there is one.
 */
export async function applySystemNetworkSettings(url: string): Promise<string | undefined> {
  setDefaultCACertificates([...getCACertificates("default"), ...getCACertificates("system")]);
  const { env } = process;
  const httpProxy = normalizeProxyUrl(env.http_proxy || env.HTTP_PROXY);
  const environmentProxy = normalizeProxyUrl(env.https_proxy || env.HTTPS_PROXY) ?? httpProxy;
  const httpsProxy = environmentProxy ?? (process.platform === "win32" ? await findWindowsProxy(url) : undefined);
  setGlobalProxyFromEnv({ HTTP_PROXY: httpProxy, HTTPS_PROXY: httpsProxy, NO_PROXY: env.no_proxy || env.NO_PROXY });
  return httpsProxy && new URL(httpsProxy).host;
}
