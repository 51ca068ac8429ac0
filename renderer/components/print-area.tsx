import { type ReactNode, useLayoutEffect } from "react";

/** The only part of the screen that is printed. `footer` appears on every printed page. */
export function PrintArea({ footer, children }: { footer: string; children: ReactNode }) {
  useLayoutEffect(() => {
    // @page margin boxes inherit custom properties only from the root element.
    const { style } = document.documentElement;
    style.setProperty("--print-footer", `"${CSS.escape(footer)}"`);
    return () => void style.removeProperty("--print-footer");
  }, [footer]);
  return <div className="print-area">{children}</div>;
}
