import type { ColorKey } from "./document.ts";

/** The theme colors that a chart needs. The window supplies them from its CSS variables. */
export type ChartPalette = {
  text: string;
  muted: string;
  border: string;
  /** The fill of boxes and heading rows. */
  surface: string;
  accent: string;
  success: string;
  danger: string;
};

/** The palette of exported files. */
export const PRINT_PALETTE: ChartPalette = {
  text: "#1b2430",
  muted: "#566170",
  border: "#dfe3e8",
  surface: "#eef1f4",
  accent: "#175d92",
  success: "#0b6b4d",
  danger: "#a82a1e",
};

/** The same in every theme, so that each aspect has one color everywhere. From the color-blind-safe Okabe-Ito set. */
const FIXED_COLORS = new Map<ColorKey, string>([
  ["plain", "#2b8cc9"],
  ["riskfactor", "#d55e00"],
  ["timeline", "#009e73"],
  ["full", "#8a94a1"],
  ["neutral", "#8a94a1"],
]);
const CUSTOM_ASPECT_COLOR = "#cc79a7";

const THEME_COLORS = new Map<ColorKey, keyof ChartPalette>([
  ["chosen", "accent"],
  ["yes", "success"],
  ["no", "danger"],
  ["inconclusive", "muted"],
  // Inputs that combine several aspects.
  ["merged", "text"],
  ["soft_vote", "text"],
  ["any_vote", "text"],
  ["all", "text"],
]);

export function getColor(colorKey: ColorKey, palette: ChartPalette): string {
  const themeColor = THEME_COLORS.get(colorKey);
  return themeColor ? palette[themeColor] : (FIXED_COLORS.get(colorKey) ?? CUSTOM_ASPECT_COLOR);
}
