import { useEffect, useEffectEvent } from "react";
import type { DesktopBridge, ShellEvent } from "../../electron/bridge.ts";

/** The desktop shell's API. In a browser, every method is undefined. */
export const desktop = (window as { triptych?: Partial<DesktopBridge> }).triptych ?? {};

/** Subscribes `handlers` to the desktop shell's events while the component is mounted. */
export function useShellEvents(handlers: Partial<Record<ShellEvent, () => void>>): void {
  const handleEvent = useEffectEvent((event: ShellEvent) => handlers[event]?.());
  useEffect(() => desktop.subscribe?.((event) => handleEvent(event)), []);
}
