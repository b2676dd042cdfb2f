import { api, data } from "../api/client";
import { useLoad } from "../hooks";
import { asText, count, words } from "../text";
import { Badge, Card, Facts, Page, Table, Time } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

interface Check {
  title: string;
  status: string;
  detail: string;
  fix: string;
}

export function Models() {
  const models = useLoad(() => data(api.GET("/v1/models")));
  return (
    <Page title="Models" about="What is on offer, and what the probe found that each can do.">
      <Loaded from={models}>
        {({ data: list }) =>
          !list.length ? (
            <Empty title="No models">
              The operator adds one with <code>abhed models add</code>.
            </Empty>
          ) : (
            list.map((model) => (
              <Card
                key={model.id}
                title={model.id}
                actions={
                  <>
                    {model.default && <Badge of="default" tone="live" />}
                    <Badge
                      of={model.usable ? "usable" : "not usable"}
                      tone={model.usable ? "good" : "bad"}
                    />
                  </>
                }
              >
                <Facts
                  of={{
                    Probed: model.probed ? (
                      <Time at={model.probed} />
                    ) : (
                      <>
                        Never. The operator runs <code>abhed models probe</code>.
                      </>
                    ),
                    ...Object.fromEntries(
                      Object.entries(model.profile).map(([name, value]) => [
                        words(name),
                        typeof value === "boolean"
                          ? value
                            ? "Yes"
                            : "No"
                          : value !== null && asText(value),
                      ]),
                    ),
                    Window: model.max_model_len && count(model.max_model_len, "token"),
                  }}
                />
                <Table
                  rows={model.checks as unknown as Check[]}
                  columns={{
                    Check: (it) => it.title,
                    Result: (it) => <Badge of={it.status} />,
                    Detail: (it) => (
                      <>
                        {it.detail}
                        <small>{it.fix}</small>
                      </>
                    ),
                  }}
                />
              </Card>
            ))
          )
        }
      </Loaded>
    </Page>
  );
}

export function Mcp() {
  const servers = useLoad(() => data(api.GET("/v1/mcp")));
  return (
    <Page
      title="MCP servers"
      about="Tool servers that sessions can call. Every call goes through policy."
    >
      <Loaded from={servers}>
        {(rows) => (
          <Table
            rows={rows}
            empty={
              <Empty title="No MCP servers">
                The operator adds them on the host, with <code>abhed mcp add</code>.
              </Empty>
            }
            columns={{
              Server: (it) => <strong>{it.name}</strong>,
              Transport: (it) => <code>{it.transport}</code>,
              "Set in": (it) => words(it.source),
            }}
          />
        )}
      </Loaded>
    </Page>
  );
}
