import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { App } from "../state/app.ts";

export function SignInForm({ app }: { app: App }): VNode {
  const [token, setToken] = useState("");
  const submitToken = (event: Event): void => {
    event.preventDefault();
    app.signIn(token);
  };
  return (
    <form class="sign-in" onSubmit={submitToken}>
      <p>
        Open the link that Hearth printed when it started, or paste what <code>hearth token</code> prints.
      </p>
      <label for="token">Token</label>
      <input
        id="token"
        type="password"
        autocomplete="off"
        required
        value={token}
        onInput={(event) => setToken(event.currentTarget.value)}
      />
      <button type="submit" class="button primary">
        Sign in
      </button>
    </form>
  );
}
