import type { LucideIcon } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";

interface ContainerProps {
  title: string;
  /** Buttons or other controls, shown with the title. */
  actions?: ReactNode;
  children?: ReactNode;
}

export function Screen({ title, subtitle, actions, children }: ContainerProps & { subtitle: string }) {
  const headingRef = useRef<HTMLHeadingElement>(null);
  // Moves keyboard and screen-reader focus to the top of a newly opened screen.
  useEffect(() => headingRef.current?.focus(), []);
  return (
    <div className="screen">
      <header>
        <div>
          <h1 ref={headingRef} tabIndex={-1}>
            {title}
          </h1>
          <p>{subtitle}</p>
        </div>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Card({ title, actions, children }: ContainerProps) {
  return (
    <section className="card">
      <header>
        <h2>{title}</h2>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

export function EmptyState({ icon: Icon, title, actions, children }: ContainerProps & { icon: LucideIcon }) {
  return (
    <section className="empty-state">
      <Icon />
      <h2>{title}</h2>
      <p>{children}</p>
      <div className="actions">{actions}</div>
    </section>
  );
}

export type StatTile = [label: string, value: string | number];

export function StatTiles({ tiles }: { tiles: StatTile[] }) {
  return (
    <dl className="stats">
      {tiles.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value.toLocaleString("en-US")}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Collapsible({ title, open, children }: Omit<ContainerProps, "actions"> & { open?: boolean }) {
  return (
    <details open={open}>
      <summary>{title}</summary>
      <div className="stack">{children}</div>
    </details>
  );
}
