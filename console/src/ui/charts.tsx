import { amount } from "../text";

export interface Point {
  label: string;
  parts: number[];
}

/** Stacked columns over time. `series` names each part. */
export function Columns({
  points,
  series,
  top,
  format = amount,
}: {
  points: Point[];
  series: string[];
  top?: number;
  format?: (value: number) => string;
}) {
  const highest = Math.max(2, ...points.map((it) => it.parts.reduce((a, b) => a + b, 0)));
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(highest / 2)));
  const ceiling = top ?? Math.ceil(highest / step) * step;
  const described = (point: Point) =>
    `${point.label}: ${point.parts.map((it, n) => `${series[n]} ${format(it)}`).join(", ")}`;
  const used = points.filter((it) => it.parts.some(Boolean));
  return (
    <div class="chart" role="img" aria-label={used.map(described).join("; ") || "None"}>
      <div class="scale">
        {[ceiling, ceiling / 2, 0].map((it) => (
          <span>{format(it)}</span>
        ))}
      </div>
      <div class="plot">
        {points.map((point) => (
          <div title={described(point)}>
            {point.parts.map((it, n) => (
              <i class={`series-${n}`} style={{ height: `${(100 * it) / ceiling}%` }} />
            ))}
          </div>
        ))}
      </div>
      <div class="axis">
        <span>{points[0]?.label}</span>
        {series.length > 1 && (
          <span class="row">
            {series.map((name, n) => (
              <span>
                <i class={`series-${n}`} /> {name}
              </span>
            ))}
          </span>
        )}
        <span>{points.at(-1)?.label}</span>
      </div>
    </div>
  );
}

export function Bar({
  label,
  value,
  of,
  note,
}: {
  label: string;
  value: number;
  of: number | null;
  note: string;
}) {
  return (
    <div class="bar">
      <span>{label}</span>
      <span class="muted">{note}</span>
      {of !== null && (
        <div>
          <i
            class="series-0"
            style={{ width: `${of ? Math.min(100, (100 * value) / of) : 100}%` }}
          />
        </div>
      )}
    </div>
  );
}
