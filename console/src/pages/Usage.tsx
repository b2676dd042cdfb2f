import { useState } from "preact/hooks";
import { TenantPicker } from "../admin/Tenants";
import { api, data, type Schemas } from "../api/client";
import { useLoad } from "../hooks";
import { amount, exact, percent, words } from "../text";
import { Bar, Columns } from "../ui/charts";
import { Card, Choice, Page, Table } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { useViewer } from "../viewer";

type Use = Schemas["Use"];
const SPANS = { "24 hours": 1, "7 days": 7, "30 days": 30, "90 days": 90 };
type Span = keyof typeof SPANS;

export function Usage() {
  const { me, has } = useViewer();
  const [span, setSpan] = useState<Span>("30 days");
  const [tenant, setTenant] = useState(me.user.tenant);
  const days = SPANS[span];
  const query = {
    days,
    by: days === 1 ? "hour" : "day",
    tenant: me.operator ? tenant : undefined,
  } as const;
  const report = useLoad(() => data(api.GET("/v1/usage", { params: { query } })), [query]);
  return (
    <Page
      title="Usage"
      about={`${has("admin", "auditor") ? `All of ${tenant}` : "Your own"}. Periods are in UTC.`}
      actions={
        <>
          <TenantPicker value={tenant} set={setTenant} />
          <Choice
            label="Period"
            options={Object.keys(SPANS) as Span[]}
            value={span}
            set={setSpan}
          />
        </>
      }
    >
      <Loaded from={report}>
        {(it) => (
          <>
            {it.series.length ? (
              <Report report={it} days={days} />
            ) : (
              <Empty title="No use in this period" />
            )}
            <Quotas standing={it.standing} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

/** The key and label of each period, oldest first. The oldest is only partly in the span. */
function periods(days: number) {
  const [length, stepMs, keySize] = days === 1 ? [25, 3_600_000, 13] : [days + 1, 86_400_000, 10];
  return Array.from({ length }, (_, index) => {
    const time = new Date(Date.now() - (length - 1 - index) * stepMs);
    const key = time.toISOString().slice(0, keySize);
    return {
      key,
      label:
        days === 1
          ? `${key.slice(-2)}:00`
          : time.toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" }),
    };
  });
}

function Report({
  report: { series, users, models },
  days,
}: {
  report: Schemas["UsageReport"];
  days: number;
}) {
  const { nameOf } = useViewer();
  const sum = (of: (use: Use) => number) => series.reduce((total, it) => total + of(it), 0);
  const points = (parts: (use: Use) => number[]) =>
    periods(days).map(({ key, label }) => {
      const use = series.find((it) => it.key === key);
      return { label, parts: use ? parts(use) : [] };
    });
  const stops = [...new Set(series.flatMap((it) => Object.keys(it.stops)))]
    .map((reason) => ({ reason, runs: sum((it) => it.stops[reason] ?? 0) }))
    .sort((a, b) => b.runs - a.runs);
  const figures = {
    Tokens: amount(sum((it) => it.prompt + it.output)),
    Requests: amount(sum((it) => it.requests)),
    "Cache hit rate": percent(
      sum((it) => it.cached),
      sum((it) => it.counted),
    ),
    Compactions: amount(sum((it) => it.compactions)),
  };
  const breakdown = (rows: Use[], heading: string, name: (key: string) => string) => (
    <Table
      rows={rows.toSorted((a, b) => b.prompt - a.prompt)}
      columns={{
        [heading]: (it) => name(it.key),
        Requests: (it) => exact(it.requests),
        Tokens: (it) => amount(it.prompt + it.output),
        Cached: (it) => percent(it.cached, it.counted),
      }}
    />
  );
  return (
    <>
      <dl class="figures">
        {Object.entries(figures).map(([name, value]) => (
          <div class="card" key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="halves even">
        <Card title="Tokens">
          <Columns
            series={["Computed", "Cached", "Output"]}
            points={points((it) => [it.prompt - it.cached, it.cached, it.output])}
          />
        </Card>
        <Card title="Cache hit rate">
          {sum((it) => it.counted) ? (
            <Columns
              series={["Hit rate"]}
              top={1}
              format={(it) => percent(it, 1)}
              points={points((it) => (it.counted ? [it.cached / it.counted] : []))}
            />
          ) : (
            <Empty title="Not reported">The model server gave no counts of cached tokens.</Empty>
          )}
        </Card>
        <Card title="Compactions">
          <Columns series={["Compactions"]} points={points((it) => [it.compactions])} />
        </Card>
        <Card title="Stop reasons">
          {stops.length ? (
            stops.map(({ reason, runs }) => (
              <Bar
                key={reason}
                label={words(reason)}
                value={runs}
                of={stops[0]!.runs}
                note={exact(runs)}
              />
            ))
          ) : (
            <Empty title="No run has ended yet" />
          )}
        </Card>
        <Card title="By person">{breakdown(users, "Person", nameOf)}</Card>
        <Card title="By model">{breakdown(models, "Model", (it) => it)}</Card>
      </div>
    </>
  );
}

function Quotas({ standing: { quotas, ...used } }: { standing: Schemas["Standing"] }) {
  const bar = (label: string, value: number, of: number | null) => (
    <Bar
      label={label}
      value={value}
      of={of}
      note={of === null ? `${exact(value)}, no limit` : `${exact(value)} of ${exact(of)}`}
    />
  );
  return (
    <Card title="Daily quotas">
      {bar("Tenant's tokens", used.tenant_tokens, quotas.tokens_per_day)}
      {bar("Your tokens", used.user_tokens, quotas.user_tokens_per_day)}
      {bar("Your requests", used.user_requests, quotas.user_requests_per_day)}
    </Card>
  );
}
