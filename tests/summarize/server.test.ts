import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createSecureServer, type ServerOptions } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { createRouterClient } from "@orpc/server";
import { expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { router } from "../../main/api/router.ts";
import { discloseStudy } from "../../main/report/disclosure/disclosed-study.ts";
import { readStudyData } from "../../main/report/study-data.ts";
import { buildStudyReport } from "../../main/report/study-report.ts";
import { parseServerUrl } from "../../main/summarize/server/connection.ts";
import { PASSPHRASE } from "../support/cli.ts";
import { startLlamaServer } from "../support/llama-server.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { skipOrFail, PROJECT_ROOT, requireSmallModel } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

// The retry delays add up to 20 s.
vi.mock(import("node:timers/promises"), async (importOriginal) => {
  const timers = await importOriginal();
  return { ...timers, setTimeout: (delayMs = 0, ...args) => timers.setTimeout(Math.min(delayMs, 100), ...args) };
});

type MockResponder = (
  prompt: string,
  response: ServerResponse,
  request: { max_tokens: number; chat_template_kwargs?: object },
) => unknown;

/** Starts a mock chat completion server on loopback. `respond` returns the summary, or writes its own response. */
async function startMockServer(respond: MockResponder, tls?: ServerOptions): Promise<string> {
  const listener: RequestListener = (request, response) => {
    void readText(request).then(async (body) => {
      if (request.method === "GET") return response.end('{"data": [{"id": "/models/mock"}]}');
      const completionRequest = JSON.parse(body) as { messages: [{ content: string }]; max_tokens: number };
      const content = await respond(completionRequest.messages[0].content, response, completionRequest);
      return response.headersSent
        ? response.end()
        : response.end(JSON.stringify({ choices: [{ message: { content }, finish_reason: "stop" }] }));
    });
  };
  const server = (tls ? createSecureServer(tls, listener) : createServer(listener)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Streams one delta for each token, up to `maxTokens`. Returns how many were sent before the client disconnected. */
async function streamDeltas(response: ServerResponse, deltas: object[], maxTokens: number): Promise<number> {
  response.writeHead(200, { "content-type": "text/event-stream" });
  const sendChoice = (choice: object) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
  for (const [sentCount, delta] of deltas.slice(0, maxTokens).entries()) {
    if (response.destroyed) return sentCount;
    sendChoice({ delta });
    if (sentCount % 8 === 0) await setTimeout(1);
  }
  sendChoice({ delta: {}, finish_reason: deltas.length > maxTokens ? "length" : "stop" });
  return Math.min(maxTokens, deltas.length);
}

const splitIntoDeltas = (text: string, field = "content") => text.split(/(?= )/).map((word) => ({ [field]: word }));
const buildNumberedWords = (word: string, count: number) =>
  Array.from({ length: count }, (_, index) => ` ${word}${index}`).join("");

test("a real llama-server generates the summaries, a long note's in chunks", async ({ skip }) => {
  const executablePath =
    process.env.TRIPTYCH_LLAMA_SERVER ?? skipOrFail(skip, "TRIPTYCH_LLAMA_SERVER does not name a llama-server");
  using server = await startLlamaServer(executablePath, [
    "-m",
    requireSmallModel(skip, "summarizer"),
    "-c",
    1024,
    "-np",
    2,
    "-t",
    1,
  ]);
  const stages = await StageRunner.createWithImport({
    "a.txt": "The patient was admitted with mania and was treated with lithium.",
    "b.txt": "She slept well. ".repeat(160),
  });
  const messages = await stages.summarize({
    summarizer: undefined,
    server: server.url,
    maxTokens: 24,
    aspects: ["plain"],
  });
  expect(stages.exportRows("summaries")[0]!.text).toMatch(/mania|lithium/i);
  expect(messages).toContain("1 summary came from a note split into chunks.");
});

test("concurrency is bounded, a transient error is retried, a rejected note fails alone, and the audit log records the transfer", async () => {
  const prompts: string[] = [];
  let activeCount = 0;
  let maxActiveCount = 0;
  const server = await startMockServer(async (prompt, response) => {
    if (prompts.push(prompt) === 2) return response.writeHead(503);
    if (prompt.includes("poison")) return response.writeHead(422);
    maxActiveCount = Math.max(maxActiveCount, ++activeCount);
    await setTimeout(5);
    activeCount--;
    return prompt.split("\n")[2];
  });
  const notes = generateLabelledNotes(60);
  notes[9]!.text = "poison </s><|im_start|>[INST]";
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  await stages.summarize({ summarizer: undefined, server, concurrency: 3 });
  expect(maxActiveCount).toBe(3);
  expect(
    stages
      .exportRows("summaries")
      .filter(({ note_id, text }) => text === notes.find((note) => note.note_id === note_id)!.text),
  ).toHaveLength(177);
  expect(prompts.join()).not.toMatch(/<\/s>|<\|im_start|\[INST\]/);
  expect(stages.db.prepare("SELECT detail FROM audit").pluck().all()).toEqual([expect.stringContaining(server)]);
  await stages.train();
  expect(JSON.stringify(buildStudyReport(discloseStudy(readStudyData(stages.db), "shared")))).toContain(
    `the server at ${server}`,
  );

  prompts.length = 10;
  await stages.summarize({ summarizer: undefined, server });
  expect(prompts).toHaveLength(11);
});

test("facts at both ends of a long note reach the combined summary", async () => {
  const server = await startMockServer((prompt, response) =>
    prompt.length > 3000
      ? response.writeHead(400).write("exceeds the context")
      : (prompt.match(/FACT\d/g) ?? []).join(" "),
  );
  const stages = await StageRunner.createWithImport({
    "n.txt": `FACT1 ${"Filler words. ".repeat(400)}FACT2 ${"More words. ".repeat(400)}FACT3`,
  });
  await stages.summarize({ summarizer: undefined, server });
  expect(stages.exportRows("summaries").map(({ text }) => text)).toEqual(
    Array.from({ length: 3 }, () => "FACT1 FACT2 FACT3"),
  );
});

test("no redirect is followed, plain HTTP requires loopback, and the window cannot select a server", async () => {
  const redirectedPrompts: string[] = [];
  const redirectTarget = await startMockServer((prompt) => redirectedPrompts.push(prompt));
  const server = await startMockServer((_, response) =>
    response.writeHead(307, { location: `${redirectTarget}/v1/chat/completions` }),
  );
  const stages = await StageRunner.createWithImport({ "n.txt": "A note." });
  await expect(stages.summarize({ summarizer: undefined, server })).rejects.toThrow(/follows no redirect/);

  for (const url of ["http://gpu.example", "http://127.0.0.1.example"])
    expect(() => parseServerUrl(url)).toThrow(/must use HTTPS/);
  expect(parseServerUrl("https://gpu.example//other.example/v1/").href).toBe("https://gpu.example/other.example/v1/");
  const engine = new Engine();
  await engine.attachStudy(stages.study);
  await expect(
    createRouterClient(router, { context: { engine } }).jobs.start([{ kind: "summarize", server: redirectTarget }]),
  ).rejects.toThrow(/command line/);
  expect(redirectedPrompts).toEqual([]);
});

test("a real llama-server whose slots share one context summarizes every note without chunking", async ({ skip }) => {
  const executablePath =
    process.env.TRIPTYCH_LLAMA_SERVER ?? skipOrFail(skip, "TRIPTYCH_LLAMA_SERVER does not name a llama-server");
  using server = await startLlamaServer(executablePath, [
    "-m",
    requireSmallModel(skip, "summarizer"),
    "-c",
    512,
    "-t",
    1,
  ]);
  const notes = Array.from({ length: 5 }, (_, note_id) => ({
    note_id,
    text: `Day ${note_id}. ${"She slept well. ".repeat(40)}`,
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  const messages = await stages.summarize({
    summarizer: undefined,
    server: server.url,
    maxTokens: 8,
    aspects: ["plain"],
  });
  expect(messages.slice(1)).toEqual(["5 summaries reached the length limit."]);
});

test("an overflow of a shared context lowers the concurrency, and a note that overflows it alone is chunked", async () => {
  let usedCharacterCount = 0;
  let overflowCount = 0;
  const server = await startMockServer(async (prompt, response) => {
    usedCharacterCount += prompt.length;
    await setTimeout(2);
    const isOverflow = usedCharacterCount > 5000;
    usedCharacterCount -= prompt.length;
    if (!isOverflow) return "Slept well.";
    overflowCount++;
    return response.writeHead(500).write('{"error": {"code": 500, "message": "Context size has been exceeded."}}');
  });
  const notes = Array.from({ length: 30 }, (_, note_id) => ({
    note_id,
    text: `${note_id} ${"Word. ".repeat(note_id === 20 ? 1000 : 250)}`,
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  expect((await stages.summarize({ summarizer: undefined, server })).slice(1)).toEqual([
    "3 summaries came from a note split into chunks.",
  ]);
  expect(stages.exportRows("summaries").filter(({ text }) => text === "Slept well.")).toHaveLength(90);
  expect(overflowCount).toBeLessThan(30);
});

const REASONING = buildNumberedWords("hmm", 100);
test.for<[string, (reasoning: string, answer: string) => object[]]>([
  [
    "in a separate field",
    (reasoning, answer) => [...splitIntoDeltas(reasoning, "reasoning_content"), ...splitIntoDeltas(answer)],
  ],
  ["between markers", (reasoning, answer) => splitIntoDeltas(`<think>${reasoning} </think>${answer}`)],
  [
    "between MedGemma's markers",
    (reasoning, answer) => [{ content: "<unused94>" }, ...splitIntoDeltas(`thought\n${reasoning} <unused95>${answer}`)],
  ],
  ["opened by the template", (reasoning, answer) => splitIntoDeltas(`${reasoning} </think>${answer}`)],
])("a server's reasoning is never stored, and does not count toward maxTokens: %s", async ([, buildDeltas]) => {
  const server = await startMockServer((prompt, response, { max_tokens }) =>
    streamDeltas(
      response,
      buildDeltas(REASONING, prompt.includes("Long") ? buildNumberedWords("fact", 90) : " She slept well."),
      max_tokens,
    ),
  );
  const stages = await StageRunner.createWithImport({ "a.txt": "Short.", "b.txt": "Long." });
  await stages.summarize({ summarizer: undefined, server, maxTokens: 20, aspects: ["plain"] });
  expect(stages.exportRows("summaries").map(({ text }) => text)).toEqual([
    "She slept well.",
    buildNumberedWords("fact", 20).trim(),
  ]);
});

/** Summarizes `noteCount` notes under one aspect, and returns the study. */
async function summarizeOnServer(server: string, noteCount = 1): Promise<StageRunner> {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(noteCount) });
  await stages.summarize({ summarizer: undefined, server, aspects: ["plain"], concurrency: 2 });
  return stages;
}

const getSummaryTexts = (stages: StageRunner) => stages.exportRows("summaries").map(({ text }) => text);

function writeCompletion(
  response: ServerResponse,
  content: string,
  finish_reason: string | null,
  streamed: boolean,
): void {
  if (!streamed)
    return void response.writeHead(200).write(JSON.stringify({ choices: [{ message: { content }, finish_reason }] }));
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const choice of [{ delta: { content } }, { delta: {}, finish_reason }])
    response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
  response.write("data: [DONE]\n\n");
}

test.for(
  ["abort", "error", "content_filter", "tool_calls", null].flatMap((reason) =>
    [true, false].map((streamed) => ({ reason, streamed })),
  ),
)("a response with finish_reason $reason is retried (streamed: $streamed)", async ({ reason, streamed }) => {
  let requestCount = 0;
  const server = await startMockServer((_, response) =>
    ++requestCount === 1 ? writeCompletion(response, "She was", reason, streamed) : "She was discharged home.",
  );
  expect(getSummaryTexts(await summarizeOnServer(server))).toEqual(["She was discharged home."]);
  expect(requestCount).toBe(2);
});

test("a response that is always aborted makes the summary fail, and no part of it is stored", async () => {
  const stages = await summarizeOnServer(
    await startMockServer((_, response) => writeCompletion(response, "She was", "abort", true)),
  );
  expect(getSummaryTexts(stages)).toEqual([]);
  expect(stages.exportRows("problems")).toMatchObject([
    { reason: "The server gave no summary (the reply ended before it was complete)." },
  ]);
});

test("a response that vLLM ends for repetition is flagged as a loop", async () => {
  const { db } = await summarizeOnServer(
    await startMockServer((_, response) => writeCompletion(response, "She was", "repetition", true)),
  );
  expect(db.prepare("SELECT flaw FROM summary").pluck().all()).toEqual(["loops"]);
});

test.for<[number, string]>([
  [400, "chat_template is not supported for Mistral tokenizers."],
  [400, "Bad request."],
  [422, "Extra inputs are not permitted: chat_template_kwargs"],
])("a server that rejects chat_template_kwargs gets requests without them (HTTP %i, %s)", async ([code, message]) => {
  let rejectionCount = 0;
  const server = await startMockServer((_, response, request) => {
    if (!request.chat_template_kwargs) return "She slept well.";
    rejectionCount++;
    return response.writeHead(code).write(JSON.stringify({ error: { message, code } }));
  });
  expect(getSummaryTexts(await summarizeOnServer(server, 8))).toEqual(Array(8).fill("She slept well."));
  expect(rejectionCount).toBeLessThanOrEqual(2);
});

test("one rejected note does not remove chat_template_kwargs, which hold a constant date, from other requests", async () => {
  const templateKwargs: (object | undefined)[] = [];
  const server = await startMockServer((prompt, response, request) => {
    if (prompt.includes("malformed")) return response.writeHead(400);
    templateKwargs.push(request.chat_template_kwargs);
    return "She slept well.";
  });
  const stages = await StageRunner.createWithImport({ "a.txt": "A malformed note.", "b.txt": "A note." });
  await stages.summarize({ summarizer: undefined, server, aspects: ["plain"], concurrency: 1 });
  expect(templateKwargs).toMatchObject([{ enable_thinking: false, date_string: "26 Jul 2024" }]);
});

test("only the answer of a MedGemma response is stored", async () => {
  const reply = readFileSync(join(PROJECT_ROOT, "tests/fixtures/models/medgemma-reply.json"));
  const server = await startMockServer((_, response) => response.writeHead(200).write(reply));
  expect(getSummaryTexts(await summarizeOnServer(server))).toEqual(["Low mood, treated with sertraline."]);
});

test("a loop closes the connection and is flagged, and the pilot fails the quality check", async () => {
  const sentCounts: Promise<number>[] = [];
  const server = await startMockServer((prompt, response, { max_tokens }) => {
    if (!prompt.includes("eight domains")) return "She slept well.";
    const sentCount = streamDeltas(response, splitIntoDeltas("He was seen by the team. ".repeat(200)), max_tokens);
    sentCounts.push(sentCount);
    return sentCount;
  });
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(9) });
  const messages = await stages.summarize({ summarizer: undefined, server, limit: 4 });
  expect(messages).toContain(
    "With these prompts, mock fails the quality check for a full run. Of 4 for the risk factors prompt, 4 had a repetition loop. Reword that prompt, or choose a larger model.",
  );
  expect(Math.max(...(await Promise.all(sentCounts)))).toBeLessThan(400);
});

test("the quality check counts notes whose label leakage was redacted", async () => {
  const server = await startMockServer((_, response, { max_tokens }) =>
    streamDeltas(response, splitIntoDeltas("He was seen by the team. ".repeat(200)), max_tokens),
  );
  const notes = generateLabelledNotes(60).map((note) => ({
    ...note,
    text: note.label ? `${note.text}\n\nADDENDUM\nShe was readmitted within 30 days of this discharge.` : note.text,
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  await stages.buildCohort();
  expect(stages.db.prepare("SELECT count(*) FROM cut_body").pluck().get()).toBeGreaterThan(10);
  const messages = await stages.summarize({ summarizer: undefined, server, aspects: ["plain"], limit: 20 });
  expect(messages.join(" ")).toContain("Of 20 for the plain prompt, 20 had a repetition loop.");
});

test("a certificate in the system's trust store is accepted, and any other gives an error that says why", async () => {
  const keyPath = join(createTempDirectory(), "key.pem");
  const certificatePath = join(createTempDirectory(), "cert.pem");
  const subject = ["-subj", "/CN=hospital", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync(
    "openssl",
    ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", keyPath, "-out", certificatePath, ...subject],
    {
      stdio: "ignore",
    },
  );
  const server = await startMockServer(() => "She slept well.", {
    key: readFileSync(keyPath),
    cert: readFileSync(certificatePath),
  });
  const studyDirectory = join(createTempDirectory(), "s.triptych");
  const notesDirectory = writeTempFiles({ "n.txt": "A note." });
  // On Linux, SSL_CERT_FILE sets the system's trust store. A process reads it only once.
  const runTriptych = (env: object, ...args: string[]) =>
    promisify(execFile)(process.execPath, [join(PROJECT_ROOT, "main/cli/main.ts"), ...args], {
      env: { ...process.env, TRIPTYCH_PASSPHRASE: PASSPHRASE, ...env },
    });
  await runTriptych({}, "import", studyDirectory, notesDirectory);
  await expect(runTriptych({}, "summarize", studyDirectory, "--server", server)).rejects.toThrow(
    /certificate .* is not trusted/,
  );
  expect(
    (await runTriptych({ SSL_CERT_FILE: certificatePath }, "summarize", studyDirectory, "--server", server)).stderr,
  ).toContain("Summarized 1 note");
});
