// The page's connection, which comes back by itself, and the ways to call through it.

import { signal } from "@preact/signals";
import { ATTEMPTS, DID_NOTHING, OUTCOME_UNKNOWN, REPEATABLE } from "./retries";
import { checkSignIn, shutOut, signIn, takeLink } from "./sign-in";
import { disconnected, reasonOf, Socket, type Method, type Params, type Result } from "./socket";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;
const PING_MS = 15_000;
const SILENCE_MS = 45_000;
const AFTER_ERROR_MS = 1000;

export const socket = signal<Socket | null>(null);
/** A newer acpmux serves the page now. */
export const outdated = signal(false);

export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));
/** Not `crypto.randomUUID`, which a page on plain HTTP lacks. */
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).reduce((id, n) => id + n.toString(36), "");

let tryNow = () => {};

/** A network that vanishes closes nothing, and a page cannot see WebSocket pings. */
function watch(current: Socket) {
  const ping = (patience: number) => {
    const askedAt = Date.now();
    current.call("ping", {}).catch(() => {});
    setTimeout(() => current.heardAt < askedAt && !current.sending && current.close(), patience);
  };
  const timer = setInterval(() => ping(SILENCE_MS), PING_MS);
  tryNow = () => ping(LAST_RETRY_MS);
  void current.closed.then(() => clearInterval(timer));
}

async function connect() {
  const [before, welcome] = [signIn.peek(), await checkSignIn()];
  if (!welcome) return null;
  if (before && before.chat !== welcome.chat) location.reload(); // another tab signed in for something else
  if (before && before.build !== welcome.build) outdated.value = true;
  signIn.value = welcome;
  shutOut.value = null;
  return Socket.open(welcome.key);
}

export async function stayConnected() {
  takeLink();
  addEventListener("online", () => tryNow());
  addEventListener("storage", () => socket.peek() ?? tryNow());
  addEventListener("visibilitychange", () => document.hidden || tryNow());
  addEventListener("hashchange", () => takeLink() && (socket.peek()?.close(), tryNow()));
  for (let delay = FIRST_RETRY_MS; ; delay = Math.min(2 * delay, LAST_RETRY_MS)) {
    const opened = await connect().catch(() => null);
    if (opened) {
      watch((socket.value = opened));
      await opened.closed;
      socket.value = null;
      delay = FIRST_RETRY_MS;
    }
    await new Promise<void>((resolve) => {
      tryNow = resolve;
      if (!shutOut.peek()) setTimeout(resolve, delay);
    });
  }
}

export function connected(): Promise<Socket> {
  return new Promise((resolve) => {
    const stop = socket.subscribe((now) => now && (resolve(now), queueMicrotask(() => stop())));
  });
}

/** Whether the method's entry allows a repeat of a call with these parameters. */
function isRepeatable(method: string, params: object) {
  const needed = REPEATABLE[method];
  return needed === null || (needed !== undefined && Boolean((params as Record<string, unknown>)[needed]));
}

async function retrying<R>(work: () => Promise<R>, repeatable: boolean, attempts: number): Promise<R> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      const reason = reasonOf(error);
      const isUnknown = reason === disconnected().reason || OUTCOME_UNKNOWN.includes(reason);
      if (attempt === attempts || !(DID_NOTHING.includes(reason) || (repeatable && isUnknown))) throw error;
      await sleep(FIRST_RETRY_MS);
    }
  }
}

/** Sends a call exactly once, for work that has to look again before it tries again. */
export const once = (method: string, params: object) =>
  socket.peek()?.request(method, params) ?? Promise.reject(disconnected());

/**
 * Sends a call, and a few times more if its row allows that. With no connection it fails at once, since the person
 * would not expect it to take effect later.
 */
export const request = (method: string, params: object) =>
  socket.peek()
    ? retrying(() => once(method, params), isRepeatable(method, params), ATTEMPTS)
    : Promise.reject(disconnected());

export const call = <M extends Method>(method: M, params: Params<M>) =>
  request(`_acpmux/${method}`, params) as Promise<Result<M>>;

/** Like `call`, but it waits for a connection, and goes on for as long as an outage lasts. */
export const insist = <M extends Method>(method: M, params: Params<M>, signal?: AbortSignal) =>
  retrying(
    async () => (await connected()).call(method, params, signal),
    isRepeatable(`_acpmux/${method}`, params),
    Infinity,
  );

/** Repeats work of several calls until it is done. The work as a whole must be safe to repeat. */
export const persist = <R>(work: () => Promise<R>) => retrying(work, true, Infinity);

interface Follower<R> {
  take(result: R): void;
  fail(error: unknown): void;
  signal: AbortSignal;
  /** The pause between calls, in which a flood gathers into one answer. */
  paceMs(): number;
}

/** A long poll. Its cursor outlasts restarts and moves, so nothing is missed or shown twice. */
export async function follow<M extends "chat_list" | "transcript">(
  method: M,
  params: Params<M>,
  to: Follower<Result<M>>,
) {
  let cursor: string | null = null;
  while (!to.signal.aborted) {
    try {
      const result: Result<M> = await insist(method, { ...params, cursor }, to.signal);
      if (to.signal.aborted) return;
      to.take(result);
      cursor = result.cursor;
      await sleep(to.paceMs());
    } catch (error) {
      if (!to.signal.aborted) to.fail(error);
      await sleep(AFTER_ERROR_MS);
    }
  }
}
