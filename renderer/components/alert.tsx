import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import { Children, cloneElement, isValidElement, type ReactNode } from "react";
import { stripFlagHints } from "../../main/lib/validation.ts";

const SEVERITY_ICONS = { info: Info, success: CircleCheck, warning: TriangleAlert, error: CircleAlert };

export type AlertSeverity = keyof typeof SEVERITY_ICONS;

/** Removes hints such as " (--window)" from the text in `children`, including that of nested HTML elements. */
function stripNestedFlagHints(children: ReactNode): ReactNode {
  return Children.map(children, (child) => {
    if (typeof child === "string") return stripFlagHints(child);
    if (!isValidElement<{ children?: ReactNode }>(child) || typeof child.type !== "string") return child;
    return child.props.children ? cloneElement(child, {}, stripNestedFlagHints(child.props.children)) : child;
  });
}

interface AlertProps {
  severity?: AlertSeverity;
  /** A button, shown after the text. */
  action?: ReactNode;
  children: ReactNode;
}

export function Alert({ severity = "info", action, children }: AlertProps) {
  const Icon = SEVERITY_ICONS[severity];
  return (
    <div className={`alert ${severity}`} role={severity === "error" ? "alert" : undefined}>
      <Icon />
      <div>{stripNestedFlagHints(children)}</div>
      {action}
    </div>
  );
}

/** Shows the message of `error`, which the engine has already made safe to display. Renders nothing without an error. */
export function ErrorAlert({ error }: { error: Error | null | undefined }) {
  return error && <Alert severity="error">{error.message}</Alert>;
}
