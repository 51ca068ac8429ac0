// ECharts graphic elements and axes. The window imports this directory, so it must not import Node modules.
import type { ChartPalette } from "../palette.ts";

/** Sizes in this directory are in CSS pixels. */
export interface ChartCanvas {
  width: number;
  palette: ChartPalette;
  fontFamily: string;
}

export type PixelPoint = [x: number, y: number];

export const FONT_SIZE = 12;

/** Elements with a higher z are drawn on top. */
export const Z_INDEX = { band: 1, line: 4, rectangle: 5, marker: 6, headingRow: 8, text: 10 };

export function createValueAxis(title: string, { muted, border }: ChartPalette, titleGap = 26) {
  return {
    type: "value",
    name: title,
    nameLocation: "middle",
    nameGap: titleGap,
    nameTextStyle: { color: muted },
    axisLabel: { color: muted, formatter: (value: number) => value.toLocaleString("en-US").replace("-", "−") },
    axisLine: { show: false },
    axisTick: { show: false },
    splitLine: { lineStyle: { color: border } },
  } as const;
}

interface ChartTextOptions {
  align?: "left" | "center" | "right";
  fill?: string;
  bold?: boolean;
  /** Wider text is truncated with an ellipsis. */
  maxWidth?: number;
  fontSize?: number;
}

/** Creates one line of text, vertically centered on `y`. */
export function createText(text: string, x: number, y: number, canvas: ChartCanvas, options: ChartTextOptions = {}) {
  const { align = "left", fill = canvas.palette.text, bold, maxWidth, fontSize = FONT_SIZE } = options;
  const style = {
    text,
    align,
    verticalAlign: "middle",
    fill,
    width: maxWidth,
    overflow: "truncate",
    ellipsis: "…",
    fontSize,
    fontFamily: canvas.fontFamily,
    fontWeight: bold ? 600 : 400,
  } as const;
  return { type: "text", x, y, z: Z_INDEX.text, silent: true, style } as const;
}

export function createRectangle(
  bounds: { x: number; y: number; width: number; height: number },
  { fill, stroke, cornerRadius = 4 }: { fill: string; stroke?: string; cornerRadius?: number },
) {
  return {
    type: "rect",
    silent: true,
    z: Z_INDEX.rectangle,
    shape: { ...bounds, r: cornerRadius },
    style: { fill, stroke, lineWidth: 1 },
  } as const;
}

export function createPolyline(points: PixelPoint[], stroke: string, { lineWidth = 1, dashed = false } = {}) {
  const style = { stroke, fill: "none", lineWidth, lineDash: dashed ? [4, 3] : undefined };
  return { type: "polyline", silent: true, z: Z_INDEX.line, shape: { points }, style } as const;
}

export function createPolygon(points: PixelPoint[], fill: string) {
  return { type: "polygon", silent: true, shape: { points }, style: { fill } } as const;
}
