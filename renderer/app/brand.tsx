import { Moon, Sun } from "lucide-react";
import iconUrl from "../../build/icon.svg";
import { Button } from "../components/controls.tsx";
import { toggleTheme, useTheme } from "./theme.ts";

export const DISCLAIMER = "A research tool, not a medical device.";

export function Logo() {
  return <img className="logo" src={iconUrl} alt="" />;
}

export function ThemeToggle() {
  const isDark = useTheme() === "dark";
  return (
    <Button
      variant="ghost"
      icon={isDark ? Sun : Moon}
      aria-label={isDark ? "Use the light theme" : "Use the dark theme"}
      onClick={toggleTheme}
    />
  );
}
