import { expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { createEmptyStudy } from "../support/temp-files.ts";

const MINUTE_MS = 60_000;

async function openStudyWithFakeTimers({ hasWindows = true } = {}) {
  vi.useFakeTimers({ toFake: ["Date", "performance", "setInterval", "clearInterval"] });
  const engine = new Engine();
  onTestFinished(async () => {
    await engine[Symbol.asyncDispose]();
    vi.useRealTimers();
  });
  if (hasWindows) engine.lockWhenIdle();
  await engine.attachStudy(createEmptyStudy());
  return { engine, api: createLocalApi(engine) };
}

test("a study locks with no window open, and status polling does not reset the idle timer", async () => {
  const { engine, api } = await openStudyWithFakeTimers();
  vi.advanceTimersByTime(14 * MINUTE_MS);
  await api.studies.getStatus();
  vi.advanceTimersByTime(2 * MINUTE_MS);
  expect(engine.isLocked).toBe(true);
  await expect(api.studies.getStatus()).rejects.toThrow("The study is locked.");
  await api.studies.close();
  expect([engine.isLocked, engine.current]).toEqual([false, undefined]);
});

test("user activity in any window resets the idle timer", async () => {
  const { engine, api } = await openStudyWithFakeTimers();
  for (let minutes = 0; minutes < 60; minutes += 10) {
    vi.advanceTimersByTime(10 * MINUTE_MS);
    await api.security.recordActivity();
  }
  expect(engine.isLocked).toBe(false);
});

test("neither the first activity after a system sleep nor setting the clock back prevents the lock", async () => {
  const { engine, api } = await openStudyWithFakeTimers();
  vi.setSystemTime(Date.now() + 16 * MINUTE_MS);
  await api.security.recordActivity();
  expect(engine.isLocked).toBe(true);
  engine.unlock();
  vi.setSystemTime(Date.now() - 600 * MINUTE_MS);
  vi.advanceTimersByTime(16 * MINUTE_MS);
  expect(engine.isLocked).toBe(true);
});

test("the command line has no idle lock", async () => {
  const { api } = await openStudyWithFakeTimers({ hasWindows: false });
  vi.advanceTimersByTime(600 * MINUTE_MS);
  expect(await api.studies.getStatus()).toMatchObject({ synthetic: false });
});
