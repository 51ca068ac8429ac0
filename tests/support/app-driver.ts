import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import axe from "axe-core";
import { chromium, type Page } from "playwright-core";
import { expect, onTestFinished, type TestContext } from "vitest";
import { BROWSER_ARGUMENTS, dispatchFileDrop, findChromium } from "./chromium.ts";
import { PASSPHRASE } from "./cli.ts";
import { PROJECT_ROOT, skipOrFail } from "./prerequisites.ts";
import { createTempDirectory, writeTempFiles } from "./temp-files.ts";

const VIEWPORT = { width: 1280, height: 720 };
export const TEXT_TIMEOUT_MS = 120_000;

const COMMON_AXE_OPTIONS: axe.RunOptions = { preload: false, resultTypes: ["violations"] };
/** The themes differ only in their colours, so the second one needs only the rules about colour. */
const AXE_OPTIONS = {
  light: COMMON_AXE_OPTIONS,
  dark: { ...COMMON_AXE_OPTIONS, runOnly: ["color-contrast", "link-in-text-block"] },
};

type Theme = keyof typeof AXE_OPTIONS;

/** Stubs the two methods of the desktop bridge that the tests need and a browser lacks. */
const BRIDGE_STUB_SOURCE = `
  window.droppedPathsByName = {};
  window.notifications = [];
  window.triptych = {
    getPathForFile: (file) => droppedPathsByName[file.name],
    showNotification: (text) => notifications.push(text),
  };`;

/** Runs a server script with Node until the test ends, and returns the URL that it prints. */
export async function startServer(...args: string[]): Promise<string> {
  const server = spawn(process.execPath, args, { cwd: PROJECT_ROOT, stdio: ["ignore", "pipe", "ignore"] });
  const closed = once(server, "close");
  onTestFinished(async () => {
    server.kill();
    await closed;
  });
  const [output] = (await once(server.stdout, "data")) as [Buffer];
  return output.toString().trim();
}

/** Drives the real renderer in Chromium, against the real engine. Any page error or external request fails the test. */
export class AppDriver {
  readonly page: Page;
  /** The recovery key of the last study that `createStudy` created. */
  recoveryKey = "";

  constructor(page: Page) {
    this.page = page;
  }

  static async launch(skip: TestContext["skip"]): Promise<AppDriver> {
    const executablePath = findChromium() ?? skipOrFail(skip, "Chromium is not on the PATH");
    const [url, browser] = await Promise.all([
      startServer("tests/support/serve-cached-renderer.ts"),
      chromium.launch({ executablePath, args: BROWSER_ARGUMENTS }),
    ]);
    // Without a GPU, a spinner's animation takes CPU time from the job that it waits for.
    const page = await browser.newPage({ viewport: VIEWPORT, reducedMotion: "reduce" });
    page.setDefaultTimeout(TEXT_TIMEOUT_MS);
    const errors: string[] = [];
    page.on("pageerror", ({ message }) => errors.push(message));
    page.on("console", (message) => {
      if (message.type() === "error") errors.push(message.text());
    });
    page.on("request", (request) => {
      if (!request.url().startsWith(url)) errors.push(`External request: ${request.url()}`);
    });
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") errors.push(`The page showed: ${await page.locator("body").innerText()}`);
      await browser.close();
      expect(errors).toEqual([]);
    });
    await page.addInitScript(BRIDGE_STUB_SOURCE);
    await page.goto(url);
    return new AppDriver(page);
  }

  async dropPath(path: string): Promise<void> {
    await this.page.evaluate(`droppedPathsByName[${JSON.stringify(basename(path))}] = ${JSON.stringify(path)}`);
    await dispatchFileDrop(this.page, path);
  }

  /** Clicks the last button with this accessible name, which is that of the dialog if one is open. */
  clickButton(name: string | RegExp): Promise<void> {
    return this.page.getByRole("button", { name, exact: true }).last().click();
  }

  /** Clicks Pause from within the page as soon as it appears, because a short job can end before Playwright could. */
  async pauseNextJob(): Promise<void> {
    await this.page.evaluate(() => {
      const observer = new MutationObserver(() => {
        const pauseButton = [...document.querySelectorAll("button")].find(({ textContent }) => textContent === "Pause");
        if (!pauseButton) return;
        observer.disconnect();
        pauseButton.click();
      });
      observer.observe(document.body, { childList: true, subtree: true });
    });
  }

  fillField(label: string, value: string): Promise<void> {
    return this.page.getByLabel(label, { exact: true }).fill(value);
  }

  /** Clicks a button that opens the path picker, and chooses `path` in it. */
  async choosePath(buttonName: string, path: string): Promise<void> {
    await this.clickButton(buttonName);
    await this.fillField("Path", path);
    await this.clickButton("Choose");
  }

  /** Resolves once the screen has rendered, and therefore accepts drops. */
  async openScreen(title: string): Promise<void> {
    const link = this.page
      .getByRole("navigation")
      .getByRole("link", { name: new RegExp(`^${title}`) })
      .first();
    await link.click();
    await link.and(this.page.locator("[aria-current=page]")).waitFor();
    await this.waitForFrame();
  }

  /** Waits until one whole frame has been rendered. */
  async waitForFrame(): Promise<void> {
    await this.page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))");
  }

  waitForText(text: string | RegExp): Promise<void> {
    return this.page.getByText(text).first().waitFor();
  }

  /** Returns the directory that contains the study and its report. */
  async createStudy(name: string, { checksAccessibility = false } = {}): Promise<string> {
    const parentDirectory = createTempDirectory();
    await this.clickButton(/New study/);
    await this.fillField("Name", name);
    await this.fillField("Location", parentDirectory);
    await this.fillField("Passphrase", PASSPHRASE);
    await this.fillField("Confirm passphrase", PASSPHRASE);
    if (checksAccessibility) await this.checkAccessibility("new-study");
    await this.clickButton("Create study");
    this.recoveryKey = await this.page.locator("dialog code").innerText();
    if (checksAccessibility) await this.checkAccessibility("recovery-key");
    await this.clickButton("I have written it down");
    await this.waitForText("Drop a folder or files anywhere");
    return parentDirectory;
  }

  /** Like `createStudy`, and imports `notes`. */
  async createStudyWithNotes(name: string, notes: object[]): Promise<string> {
    const parentDirectory = await this.createStudy(name);
    await this.dropPath(writeTempFiles({ "notes.csv": notes }));
    await this.clickButton("Import");
    await this.waitForText(`Read ${notes.length} notes`);
    return parentDirectory;
  }

  /** Closes the open study, and opens it again from the list of recent studies. */
  async reopenStudy(name: string): Promise<void> {
    await this.clickButton("Close study");
    await this.clickButton(new RegExp(`^${name}`));
    await this.fillField("Passphrase", PASSPHRASE);
    await this.clickButton("Open");
  }

  /** If TRIPTYCH_SCREENSHOTS is set, saves `<screenshotName>-<theme>.png` in that directory. */
  async saveScreenshot(screenshotName: string, viewportHeight: number, theme: Theme = "light"): Promise<void> {
    const screenshotDirectory = process.env.TRIPTYCH_SCREENSHOTS;
    if (!screenshotDirectory) return;
    await this.page.setViewportSize({ width: VIEWPORT.width, height: viewportHeight });
    mkdirSync(screenshotDirectory, { recursive: true });
    await this.page.screenshot({ path: join(screenshotDirectory, `${screenshotName}-${theme}.png`) });
  }

  /** Asserts that axe finds no violation in either theme, and that the screen does not overflow horizontally. */
  async checkAccessibility(screenshotName: string, viewportHeight = VIEWPORT.height): Promise<void> {
    await this.page.setViewportSize({ width: VIEWPORT.width, height: viewportHeight });
    if (!(await this.page.evaluate("'axe' in window"))) await this.page.evaluate(axe.source);
    for (const colorScheme of ["dark", "light"] as const) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.waitForSelector(`[data-theme=${colorScheme}]`);
      await this.saveScreenshot(screenshotName, viewportHeight, colorScheme);
      const violations = await this.page.evaluate<axe.Result[]>(
        `axe.run(${JSON.stringify(AXE_OPTIONS[colorScheme])}).then(({ violations }) => violations)`,
      );
      const messages = violations.map(
        ({ id, nodes }) => `${screenshotName}, ${colorScheme}: ${id} at ${nodes[0]?.html}`,
      );
      expect(messages).toEqual([]);
    }
    expect(await this.page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth)).toBe(0);
  }
}
