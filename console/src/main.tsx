import { render } from "preact";
import { useState } from "preact/hooks";
import { api, credentials, data, Refusal } from "./api/client";
import { useLoad } from "./hooks";
import { SignIn } from "./pages/SignIn";
import { Shell } from "./Shell";
import { setTheme } from "./theme";
import { Loaded } from "./ui/states";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/parts.css";
import "./styles/code.css";
import "./styles/charts.css";
import "./styles/session.css";

async function whoAmI() {
  const me = await data(api.GET("/v1/me")).catch((error) => {
    if (error instanceof Refusal && error.status === 401) return null;
    throw error;
  });
  credentials.csrf = me?.csrf ?? null;
  return me;
}

function App() {
  const me = useLoad(whoAmI);
  const [ended, setEnded] = useState(false);
  credentials.onExpired = () => {
    if (!credentials.csrf) return;
    setEnded(true);
    me.reload();
  };
  return (
    <Loaded from={me}>
      {(it) =>
        it ? <Shell me={it} refresh={me.reload} /> : <SignIn ended={ended} done={me.reload} />
      }
    </Loaded>
  );
}

setTheme();
render(<App />, document.getElementById("app")!);
