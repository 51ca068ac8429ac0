import type { CSSProperties, ReactNode } from "react";
import { getInputTitle } from "../../main/classify/inputs.ts";
import { getColor, PRINT_PALETTE } from "../../main/report/palette.ts";

interface AspectSectionProps {
  aspect: string;
  /** Shown after the aspect's title. */
  badges: ReactNode;
  children: ReactNode;
}

/** The summary of one aspect, marked with that aspect's color. */
export function AspectSection({ aspect, badges, children }: AspectSectionProps) {
  const style = { "--aspect-color": getColor(aspect, PRINT_PALETTE) } as CSSProperties;
  return (
    <section className="aspect-section" data-aspect={aspect} style={style}>
      <h3>
        {getInputTitle(aspect)} {badges}
      </h3>
      {children}
    </section>
  );
}
