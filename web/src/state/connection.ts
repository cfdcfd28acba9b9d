import { Hearth, HearthError, type SessionSummary, type Status } from "@hearth/client";
import { batch, signal } from "@preact/signals";
import { readStorage, writeStorage } from "./storage.ts";

export interface ConnectionListener {
  /** `isCurrent` returns false once a later poll has started or the user has signed out. */
  onSessions(sessions: SessionSummary[], status: Status, isCurrent: () => boolean): Promise<void>;
  onTokenAccepted(token: string): void;
  onError(error: unknown): void;
}

const createClient = (token: string): Hearth => new Hearth({ url: new URL(".", location.href).href, token });

/** The token and the server's status. It polls, because browsers allow only six streams to a host across all tabs. */
export class Connection {
  readonly status = signal<Status | undefined>(undefined);
  readonly isOffline = signal(false);
  readonly needsSignIn = signal(false);

  readonly #listener: ConnectionListener;
  readonly #token = signal(readStorage("hearth.token"));
  #hearth = createClient(this.#token.value);
  /** Replaces the token only after the server has accepted it. */
  #candidateToken: string | undefined;
  #pollTimer: ReturnType<typeof setTimeout> | undefined;
  #pollGeneration = 0;

  constructor(listener: ConnectionListener) {
    this.#listener = listener;
  }

  get hearth(): Hearth {
    return this.#hearth;
  }

  /** False on a server that requires no token. */
  get hasToken(): boolean {
    return this.#token.value !== "";
  }

  get supportsTools(): boolean {
    return this.status.value?.model.supportsTools ?? false;
  }

  signIn(token: string): void {
    if (/[^\x20-\x7e]/.test(token.trim())) {
      this.#listener.onError(new Error("That is not a token: it has characters outside ASCII. Copy it again."));
    } else {
      this.#candidateToken = token.trim();
    }
    void this.poll();
  }

  /** Forgets the token and stops polling. It sends no request. */
  signOut(): void {
    clearTimeout(this.#pollTimer);
    this.#pollGeneration++;
    this.#candidateToken = undefined;
    batch(() => {
      this.#setToken("");
      this.status.value = undefined;
      this.isOffline.value = false;
      this.needsSignIn.value = true;
    });
  }

  /** Reads the status and the session list, and schedules the next poll unless the user must sign in. */
  async poll(): Promise<void> {
    clearTimeout(this.#pollTimer);
    const generation = ++this.#pollGeneration;
    const isCurrent = (): boolean => generation === this.#pollGeneration;
    try {
      await this.#verifyCandidateToken(isCurrent);
      const status = await this.#hearth.status();
      const sessions = await this.#hearth.listSessions();
      if (!isCurrent()) return;
      batch(() => {
        this.status.value = status;
        this.isOffline.value = false;
        this.needsSignIn.value = false;
      });
      await this.#listener.onSessions(sessions, status, isCurrent);
    } catch (error) {
      if (!isCurrent()) return;
      this.isOffline.value = HearthError.is(error, "connection_failed");
      if (HearthError.is(error, "unauthorized")) {
        this.needsSignIn.value = true;
        return;
      }
      if (!this.isOffline.value) this.#listener.onError(error);
    }
    if (isCurrent()) this.#schedulePoll();
  }

  #schedulePoll(): void {
    const modelState = this.status.value?.model.state;
    const isChanging = this.isOffline.value || modelState === "downloading" || modelState === "loading";
    // A hidden tab resumes polling on visibilitychange.
    this.#pollTimer = setTimeout(() => document.hidden || this.poll(), isChanging ? 1000 : 5000);
  }

  async #verifyCandidateToken(isCurrent: () => boolean): Promise<void> {
    const token = this.#candidateToken;
    if (token === undefined) return;
    let isAccepted = true;
    try {
      await createClient(token).status();
    } catch (error) {
      if (!HearthError.is(error, "unauthorized")) throw error;
      isAccepted = false;
    }
    if (!isCurrent()) return;
    this.#candidateToken = undefined;
    if (!isAccepted) return this.#listener.onError(new Error("The server did not accept that token."));
    const isChanged = token !== this.#token.value;
    this.#setToken(token);
    if (isChanged) this.#listener.onTokenAccepted(token);
  }

  #setToken(token: string): void {
    this.#token.value = token;
    this.#hearth = createClient(token);
    writeStorage("hearth.token", token);
  }
}
