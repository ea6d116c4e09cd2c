// One WebSocket to the daemon, speaking JSON-RPC.

import { t } from "../text";
import type { Methods } from "./table";

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]["params"];
export type Result<M extends Method> = Methods[M]["result"];

export const FRAME_BYTES = 64 << 20;
const OPEN_MS = 15_000;

/** The daemon's error, or with the reason `disconnected`, a call whose fate is not known. */
export class Refusal extends Error {
  constructor(
    readonly reason: string,
    message: string,
    readonly field?: string,
    readonly sessionId?: string,
  ) {
    super(message);
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
export const reasonOf = (error: unknown) => (error instanceof Refusal ? error.reason : "");
export const disconnected = () => new Refusal("disconnected", t("connection.lost"));

interface Frame {
  id?: number;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { message: string; data: { reason: string; field?: string; sessionId?: string } };
}

export class Socket {
  onNotification?: (method: string, params: unknown) => void;
  readonly closed: Promise<void>;
  /** When the last frame came. */
  heardAt = Date.now();
  private ended!: () => void;
  private lastId = 0;
  private calls = new Map<number, { resolve: (result: unknown) => void; reject: (error: Refusal) => void }>();

  private constructor(private socket: WebSocket) {
    this.closed = new Promise((resolve) => (this.ended = resolve));
    socket.onmessage = (event: MessageEvent<string>) => this.take(JSON.parse(event.data) as Frame);
    socket.onclose = () => this.close();
  }

  static async open(key: string): Promise<Socket> {
    const raw = new WebSocket(`${location.origin.replace("http", "ws")}/acp`, ["acpmux", `acpmux.key.${key}`]);
    const socket = new Socket(raw);
    const patience = setTimeout(() => socket.close(), OPEN_MS);
    await Promise.race([socket.closed, new Promise((resolve) => (raw.onopen = resolve))]);
    await socket.request("initialize", { protocolVersion: 1 }).finally(() => clearTimeout(patience));
    return socket;
  }

  call<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal) {
    return this.request(`_acpmux/${method}`, params, signal) as Promise<Result<M>>;
  }

  request(method: string, params: object, signal?: AbortSignal): Promise<unknown> {
    const id = ++this.lastId;
    const withdraw = () => this.send({ method: "$/cancel_request", params: { requestId: id } });
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (!this.send({ id, method, params })) throw disconnected();
      this.calls.set(id, { resolve, reject });
      signal?.addEventListener("abort", withdraw);
    }).finally(() => signal?.removeEventListener("abort", withdraw));
  }

  /** At once, without waiting for a dead network to agree. */
  close() {
    this.socket.onmessage = null;
    this.socket.close();
    for (const call of this.calls.values()) call.reject(disconnected());
    this.calls.clear();
    this.ended();
  }

  /** Whether a large frame is still on its way out. */
  get sending() {
    return this.socket.bufferedAmount > 0;
  }

  private send(frame: object): boolean {
    const text = JSON.stringify({ jsonrpc: "2.0", ...frame });
    if (text.length > FRAME_BYTES) throw new Refusal("limit.frame", t("limit.frame"));
    if (this.socket.readyState !== WebSocket.OPEN) return false;
    this.socket.send(text);
    return true;
  }

  private take({ id = 0, method, params, result, error }: Frame) {
    this.heardAt = Date.now();
    if (method) return this.onNotification?.(method, params);
    const call = this.calls.get(id);
    this.calls.delete(id);
    if (error) call?.reject(new Refusal(error.data.reason, error.message, error.data.field, error.data.sessionId));
    else call?.resolve(result);
  }
}
