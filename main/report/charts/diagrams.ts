// The participant flow diagram and the Venn diagram.
import type { EChartsOption } from "echarts";
import type { ChartOfKind } from "../document.ts";
import { getColor } from "../palette.ts";
import {
  type ChartCanvas,
  createPolygon,
  createPolyline,
  createRectangle,
  createText,
  type PixelPoint,
} from "./primitives.ts";

const LINE_HEIGHT = 17;
const NODE_PADDING = 7;
const NODE_GAP = 14;
/** The vertical space in which the arrow from the eligible node forks to the splits. */
const FORK_HEIGHT = 32;
/** Keeps a node's border inside the canvas. */
const CANVAS_MARGIN = 1;
const ARROWHEAD_LENGTH = 7;
const ARROWHEAD_HALF_WIDTH = 4;

function getNodeHeight(lines: string[]): number {
  return 2 * NODE_PADDING + LINE_HEIGHT * lines.length;
}

function layOutFlow({ source, excluded, eligible, splits: [firstSplit] }: ChartOfKind<"flow">) {
  const sourceBottom = CANVAS_MARGIN + getNodeHeight(source);
  const excludedTop = sourceBottom + NODE_GAP;
  const eligibleTop = excludedTop + getNodeHeight(excluded) + NODE_GAP;
  const eligibleBottom = eligibleTop + getNodeHeight(eligible);
  const splitsTop = eligibleBottom + FORK_HEIGHT;
  const bottom = firstSplit ? splitsTop + getNodeHeight(firstSplit) : eligibleBottom;
  return { sourceBottom, excludedTop, eligibleTop, eligibleBottom, splitsTop, height: bottom + CANVAS_MARGIN };
}

export function getFlowHeight(chart: ChartOfKind<"flow">): number {
  return layOutFlow(chart).height;
}

/** A centered node is filled, and a left-aligned one is only outlined. */
function createFlowNode(
  lines: string[],
  { x, y, width }: { x: number; y: number; width: number },
  canvas: ChartCanvas,
  align: "left" | "center" = "center",
): object[] {
  const { surface, muted } = canvas.palette;
  const textX = align === "left" ? x + 2 * NODE_PADDING : x + width / 2;
  const fill = align === "left" ? "none" : surface;
  return [
    createRectangle({ x, y, width, height: getNodeHeight(lines) }, { fill, stroke: muted }),
    ...lines.map((text, index) =>
      createText(text, textX, y + NODE_PADDING + LINE_HEIGHT * (index + 0.5), canvas, { align, bold: index === 0 }),
    ),
  ];
}

/** Creates a polyline through `waypoints` that ends in an arrowhead at `tip`. */
function createArrow(waypoints: PixelPoint[], tip: PixelPoint, direction: "down" | "right", color: string): object[] {
  const [x, y] = tip;
  const baseCorners = [-ARROWHEAD_HALF_WIDTH, ARROWHEAD_HALF_WIDTH].map((offset): PixelPoint =>
    direction === "down" ? [x + offset, y - ARROWHEAD_LENGTH] : [x - ARROWHEAD_LENGTH, y + offset],
  );
  return [createPolyline([...waypoints, tip], color), createPolygon([...baseCorners, tip], color)];
}

export function buildFlowOption(chart: ChartOfKind<"flow">, canvas: ChartCanvas): EChartsOption {
  const { sourceBottom, excludedTop, eligibleTop, eligibleBottom, splitsTop } = layOutFlow(chart);
  const arrowColor = canvas.palette.muted;
  const trunkX = 0.33 * canvas.width;
  const trunkNodeWidth = 0.42 * canvas.width;
  const trunkNodeBounds = { x: trunkX - trunkNodeWidth / 2, width: trunkNodeWidth };
  const excludedX = 0.44 * canvas.width;
  const excludedBounds = { x: excludedX, y: excludedTop, width: canvas.width - excludedX - CANVAS_MARGIN };
  const branchY = excludedTop + getNodeHeight(chart.excluded) / 2;
  const splitNodeWidth = 0.2 * canvas.width;
  const forkY = splitsTop - FORK_HEIGHT / 2;

  const splitElements = chart.splits.flatMap((lines, index) => {
    const centerX = trunkX + (index - (chart.splits.length - 1) / 2) * (splitNodeWidth + NODE_GAP);
    const waypoints: PixelPoint[] = [
      [trunkX, eligibleBottom],
      [trunkX, forkY],
      [centerX, forkY],
    ];
    return [
      ...createFlowNode(lines, { x: centerX - splitNodeWidth / 2, y: splitsTop, width: splitNodeWidth }, canvas),
      ...createArrow(waypoints, [centerX, splitsTop], "down", arrowColor),
    ];
  });
  const graphic: object[] = [
    ...createFlowNode(chart.source, { ...trunkNodeBounds, y: CANVAS_MARGIN }, canvas),
    ...createArrow([[trunkX, sourceBottom]], [trunkX, eligibleTop], "down", arrowColor),
    ...createArrow([[trunkX, branchY]], [excludedX, branchY], "right", arrowColor),
    ...createFlowNode(chart.excluded, excludedBounds, canvas, "left"),
    ...createFlowNode(chart.eligible, { ...trunkNodeBounds, y: eligibleTop }, canvas),
    ...splitElements,
  ];
  return { graphic };
}

export const VENN_HEIGHT = 230;
const VENN_RADIUS = 68;
/** Distances from the center of the diagram. */
const CIRCLE_CENTER_DISTANCE = 42;
const EXCLUSIVE_REGION_DISTANCE = 72;
const SHARED_REGION_DISTANCE = 46;

/** Draws two or three circles of equal size, so areas are not proportional to counts. */
export function buildVennOption({ circles, regions }: ChartOfKind<"venn">, canvas: ChartCanvas): EChartsOption {
  const centerX = canvas.width / 2;
  const centerY = circles.length === 3 ? 98 : VENN_HEIGHT / 2;
  const angles = (circles.length === 3 ? [210, 330, 90] : [180, 0]).map((degrees) => (degrees * Math.PI) / 180);

  /** Returns the point at `distance` from the center, in the mean direction of the circles. All circles give the center. */
  const locatePoint = (circleIndexes: number[], distance: number): PixelPoint => {
    const circleAngles = angles.filter((_, index) => circleIndexes.includes(index));
    const x = circleAngles.reduce((sum, angle) => sum + Math.cos(angle), 0);
    const y = circleAngles.reduce((sum, angle) => sum + Math.sin(angle), 0);
    const scale = circleIndexes.length === circles.length ? 0 : distance / Math.hypot(x, y);
    return [centerX + scale * x, centerY + scale * y];
  };

  const circleElements = circles.flatMap(({ label, colorKey }, index) => {
    const angle = angles[index]!;
    const [cx, cy] = locatePoint([index], CIRCLE_CENTER_DISTANCE);
    const color = getColor(colorKey, canvas.palette);
    const isOnLeft = Math.cos(angle) < -0.1;
    const labelX = cx + (isOnLeft ? -1 : 1) * (VENN_RADIUS + 8);
    return [
      {
        type: "circle",
        silent: true,
        shape: { cx, cy, r: VENN_RADIUS },
        style: { fill: color, fillOpacity: 0.16, stroke: color, lineWidth: 1.5 },
      },
      createText(label, labelX, cy + 28 * Math.sin(angle), canvas, { align: isOnLeft ? "right" : "left", bold: true }),
    ];
  });
  const regionLabels = regions.map(({ circleIndexes, text }) => {
    const distance = circleIndexes.length === 1 ? EXCLUSIVE_REGION_DISTANCE : SHARED_REGION_DISTANCE;
    return createText(text, ...locatePoint(circleIndexes, distance), canvas, { align: "center", fontSize: 13 });
  });
  const graphic: object[] = [...circleElements, ...regionLabels];
  return { graphic };
}
