import { BarChart, CustomChart, LineChart } from "echarts/charts";
import { GraphicComponent, GridComponent, LegendComponent, TooltipComponent } from "echarts/components";
import { init, use as registerChartModules } from "echarts/core";
import { SVGRenderer } from "echarts/renderers";
import { type RefObject, useEffect, useRef, useState } from "react";
import { buildChartOption, describeChart, getChartSize, isHalfWidth } from "../../main/report/charts/chart-option.ts";
import type { FigureBlock, ReportChart } from "../../main/report/document.ts";
import type { ChartPalette } from "../../main/report/palette.ts";
import { useTheme } from "../app/theme.ts";

registerChartModules([
  BarChart,
  CustomChart,
  LineChart,
  GraphicComponent,
  GridComponent,
  LegendComponent,
  TooltipComponent,
  SVGRenderer,
]);

/** A chart's maximum width on screen, relative to its width in the report. */
const MAX_WIDTH_RATIO = 1.4;

/** Returns true once the element has entered the viewport, and from then on. */
function useHasBeenVisible(elementRef: RefObject<Element | null>): boolean {
  const [hasBeenVisible, setHasBeenVisible] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => {
      if (entries.some(({ isIntersecting }) => isIntersecting)) setHasBeenVisible(true);
    });
    if (elementRef.current) observer.observe(elementRef.current);
    return () => observer.disconnect();
  }, [elementRef]);
  return hasBeenVisible;
}

function readThemePalette(element: Element): ChartPalette {
  const style = getComputedStyle(element);
  return {
    text: style.getPropertyValue("--text"),
    muted: style.getPropertyValue("--text-muted"),
    border: style.getPropertyValue("--border"),
    surface: style.getPropertyValue("--surface-muted"),
    accent: style.getPropertyValue("--accent"),
    success: style.getPropertyValue("--success"),
    danger: style.getPropertyValue("--danger"),
  };
}

function formatTooltipValue(value: unknown): string {
  return String(typeof value === "number" ? Number(value.toFixed(3)) : value);
}

/** Renders `chart` into `container`, and again whenever its width changes. Returns the cleanup function. */
function mountChart(container: HTMLElement, chart: ReportChart): () => void {
  const palette = readThemePalette(container);
  const instance = init(container, null, { renderer: "svg" });
  const tooltip = {
    // Unlike the default HTML mode, this never parses a label as markup.
    renderMode: "richText",
    confine: true,
    trigger: chart.kind === "curves" ? "axis" : "item",
    valueFormatter: formatTooltipValue,
  };
  const renderChart = () => {
    const canvas = { width: container.clientWidth, palette, fontFamily: "Inter Variable" };
    instance.setOption({ ...buildChartOption(chart, canvas), tooltip }, { notMerge: true });
  };
  renderChart();
  const observer = new ResizeObserver(() => {
    if (container.clientWidth === instance.getWidth()) return;
    instance.resize();
    renderChart();
  });
  observer.observe(container);
  return () => {
    observer.disconnect();
    instance.dispose();
  };
}

/** A report chart in the theme's colors, with tooltips. It renders lazily, because each chart takes tens of milliseconds. */
export function ChartFigure({ caption, chart, note }: FigureBlock) {
  const containerRef = useRef<HTMLDivElement>(null);
  const theme = useTheme();
  const hasBeenVisible = useHasBeenVisible(containerRef);
  const { width, height } = getChartSize(chart);
  // Each progress update creates a new `chart` object that is usually equal to the last, so the effect compares by value.
  const chartJson = JSON.stringify(chart);

  useEffect(() => {
    if (!hasBeenVisible || !containerRef.current) return undefined;
    return mountChart(containerRef.current, JSON.parse(chartJson) as ReportChart);
  }, [chartJson, theme, hasBeenVisible]);
  return (
    <figure className={isHalfWidth(chart) ? "half-width" : undefined}>
      <figcaption>{caption}</figcaption>
      <div
        ref={containerRef}
        role="img"
        aria-label={describeChart(chart)}
        style={{ maxWidth: width * MAX_WIDTH_RATIO, height }}
      />
      {note && <small>{note}</small>}
    </figure>
  );
}
