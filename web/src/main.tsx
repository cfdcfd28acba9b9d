import { render } from "preact";
import { App } from "./state/app.ts";
import { Page } from "./ui/page.tsx";

render(<Page app={new App()} />, document.getElementById("root") as HTMLElement);
