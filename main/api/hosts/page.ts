// Shared with the Electron shell, so that both hosts send the same security headers.

/** Returns headers that let the page load only its own files, and connect only to `connectSource`. */
export function getPageHeaders(connectSource = "'none'"): Record<string, string> {
  const policy = `default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src ${connectSource}`;
  return {
    "Content-Security-Policy": `${policy}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`,
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
  };
}

const CONTENT_TYPES = new Map([
  ["html", "text/html; charset=utf-8"],
  ["js", "text/javascript"],
  ["css", "text/css"],
  ["woff2", "font/woff2"],
  ["svg", "image/svg+xml"],
  ["png", "image/png"],
]);

export function getContentType(file: string): string {
  return CONTENT_TYPES.get(file.split(".").at(-1)!) ?? "application/octet-stream";
}
