// Times the real renderer in Chromium, including layout and paint.
import { chromium, type Page } from "playwright-core";
import { Engine } from "../../main/api/engine.ts";
import { startAppServer } from "../../main/api/hosts/server.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { loadRendererFiles } from "../../main/cli/commands/serve.ts";
import { BROWSER_ARGUMENTS, findChromium } from "../support/chromium.ts";
import { PASSPHRASE, measureSeconds } from "./measure.ts";

/** For each screen, the selector of the element that it renders last. */
const READY_SELECTORS = {
  import: ".stats",
  cohort: ".stay-timeline i",
  summarize: ".side-by-side",
  train: ".card:last-child :is(table, .muted)",
  evaluate: ".blocks, .empty-state",
  review: ".card, .empty-state",
  score: ".follow-up",
  deploy: ".card, .empty-state",
  notes: ".note-viewer",
  security: ".card",
  help: ".manual",
};

const CHART_LOCATIONS = [
  { screen: "cohort" },
  { screen: "evaluate", tab: "Performance" },
  { screen: "evaluate", tab: "Selected model" },
];

/** Runs `script` in the page. Returns the milliseconds until a frame shows `readySelector` with nothing still loading. */
function measureRenderMs(page: Page, script: string, readySelector: string): Promise<number> {
  return page.evaluate(`(async () => {
    const startMs = performance.now();
    ${script};
    do await new Promise(requestAnimationFrame);
    while (!document.querySelector(${JSON.stringify(readySelector)}) || document.querySelector("main .loading"));
    await new Promise((resolve) => setTimeout(resolve));
    return Math.round(performance.now() - startMs);
  })()`);
}

/** Reloads the page, so that no query is cached, and times the first visit to each screen. */
async function timeFirstVisits(page: Page, title: string, screenNames = Object.keys(READY_SELECTORS)): Promise<void> {
  await page.evaluate("location.hash = 'models'");
  await page.reload();
  await page.locator("main .empty-state").waitFor();
  const timings: string[] = [];
  for (const [screen, selector] of Object.entries(READY_SELECTORS)) {
    if (!screenNames.includes(screen)) continue;
    const readySelector = `.workspace:has([href='#${screen}'][aria-current]) main :is(${selector})`;
    timings.push(`${screen} ${await measureRenderMs(page, `location.hash = "${screen}"`, readySelector)}`);
  }
  console.log(`${title}, in ms: ${timings.join(", ")}`);
}

async function timeCharts(page: Page): Promise<void> {
  for (const { screen, tab } of CHART_LOCATIONS) {
    await page.evaluate(`location.hash = "${screen}"`);
    await page
      .locator(tab ? ".tabs" : READY_SELECTORS.cohort)
      .first()
      .waitFor();
    const selectTab = tab
      ? `[...document.querySelectorAll(".tabs button")].find((button) => button.innerText === "${tab}").click(); await null;`
      : "";
    const elapsedMs = await measureRenderMs(
      page,
      `${selectTab} document.querySelector("figure").scrollIntoView()`,
      "figure svg",
    );
    console.log(`The figures of ${tab ?? screen}: ${elapsedMs} ms`);
  }
}

async function timeSearches(page: Page): Promise<void> {
  await page.evaluate("location.hash = 'notes'");
  for (const query of ["metformin", "patient pain"]) {
    await page.getByLabel("Search").fill("");
    await page.getByLabel("Search").focus();
    const typeQuery = `document.execCommand("insertText", false, "${query}")`;
    console.log(`Searching for "${query}": ${await measureRenderMs(page, typeQuery, ".note-viewer mark")} ms`);
  }
}

/** With `screenNames`, times only those screens. Otherwise the study must be trained and have scored notes. */
export async function timeScreens(studyPath: string, screenNames?: string[]): Promise<void> {
  await using engine = new Engine();
  const api = createLocalApi(engine);
  await api.studies.open({ directory: studyPath, passphrase: PASSPHRASE });
  await using server = await startAppServer(engine, await loadRendererFiles(), 0);
  await using browser = await chromium.launch({ executablePath: findChromium(), args: BROWSER_ARGUMENTS });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  await page.goto(server.url);
  await timeFirstVisits(page, "Screens", screenNames);
  if (screenNames) return;

  await timeCharts(page);
  await api.jobs.start([{ kind: "index" }]);
  const indexingSeconds = await measureSeconds(() => engine.unlockedStudy.queue.waitUntilIdle());
  console.log(`Building the search index: ${indexingSeconds.toFixed(1)} s`);
  await timeSearches(page);

  await api.jobs.start([{ kind: "summarize", summarizer: "extractive", aspects: ["plain", "trauma"] }]);
  await page
    .getByText(/[1-9][\d,]* of [\d,]+ notes/)
    .first()
    .waitFor();
  await timeFirstVisits(page, "Screens while a job runs");
}
