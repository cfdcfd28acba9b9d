import type { Session } from "@hearth/client";
import { batch, computed, signal } from "@preact/signals";
import { groupTurns } from "./history.ts";
import { type ChatTurn, hasOutput } from "./turn.ts";

/** A chat's turns. Those that an edit replaces are only hidden until the server has committed the edit. */
export class TurnList {
  readonly #finished = signal<ChatTurn[]>([]);
  /** The turn that is in progress, or whose outcome the page has not read from history yet. */
  readonly active = signal<ChatTurn | undefined>(undefined);
  readonly all = computed(() => {
    const [finished, active] = [this.#finished.value, this.active.value];
    if (!active) return finished;
    const replacedIndex = finished.findIndex(({ id }) => id === active.replaceTurnId);
    return [...(replacedIndex < 0 ? finished : finished.slice(0, replacedIndex)), active];
  });

  /** Includes the turns that an uncommitted edit hides. */
  hasTurn(turnId: string): boolean {
    return this.#finished.value.some(({ id }) => id === turnId);
  }

  /** Adopts the server's state. Returns the active turn if it ended without output and is not in history. */
  applySession({ history, activeTurn, queuedTurns = [] }: Session): ChatTurn | undefined {
    const active = this.active.value;
    const turns = groupTurns(history);
    const isInProgress = [activeTurn, ...queuedTurns].some((turn) => turn && turn.turnId === active?.id);
    const isDiscarded = active && !isInProgress && !hasOutput(active) && !turns.some(({ id }) => id === active.id);
    // A finished turn never changes, so its streamed version is kept, with its reasoning, warnings and timings.
    const knownTurns = new Map(this.all.value.filter(({ status }) => status).map((turn) => [turn.id, turn]));
    const mergeTurn = (turn: ChatTurn): ChatTurn => {
      const known = knownTurns.get(turn.id) ?? turn;
      return known.entries ? known : { ...known, entries: turn.entries };
    };
    batch(() => {
      this.#finished.value = turns.filter(({ id }) => id !== activeTurn?.turnId).map(mergeTurn);
      if (isInProgress) return;
      const message = turns.find(({ id }) => id === activeTurn?.turnId)?.message ?? "";
      this.active.value = activeTurn && {
        id: activeTurn.turnId,
        message,
        items: [],
        replaceTurnId: activeTurn.replaceTurnId,
      };
    });
    return isDiscarded ? active : undefined;
  }

  /** Ends the active turn without the server. One with output is kept; one without is removed and returned. */
  endActiveTurn(): ChatTurn | undefined {
    const active = this.active.value;
    if (!active) return undefined;
    const isKept = hasOutput(active);
    const error = { code: "connection_failed", detail: "The answer was interrupted." };
    const ended: ChatTurn = active.status ? active : { ...active, status: "failed", finishReason: "error", error };
    batch(() => {
      if (isKept) this.#finished.value = this.all.value.with(-1, ended);
      this.active.value = undefined;
    });
    return isKept ? undefined : active;
  }
}
