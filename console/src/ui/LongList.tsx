import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const BLOCK = 20;
const ROW_PX = 48;

/**
 * Rows of any height, in blocks. Only blocks near the view of the enclosing `.scroller` are drawn:
 * the others keep their height, and the browser's scroll anchoring absorbs a wrong guess.
 */
export function LongList<T>({ rows, draw }: { rows: T[]; draw(row: T): ComponentChildren }) {
  const blocks = Math.ceil(rows.length / BLOCK);
  return (
    <>
      {Array.from({ length: blocks }, (_, index) => (
        <Block
          key={index}
          last={index >= blocks - 2}
          draw={() => rows.slice(index * BLOCK, (index + 1) * BLOCK).map(draw)}
        />
      ))}
    </>
  );
}

function Block({ last, draw }: { last: boolean; draw(): ComponentChildren }) {
  const box = useRef<HTMLDivElement>(null);
  const [height, setHeight] = useState<number | null>(last ? null : BLOCK * ROW_PX);
  useLayoutEffect(() => {
    const watcher = new IntersectionObserver(
      (changes) => {
        const change = changes.at(-1)!;
        setHeight(change.isIntersecting ? null : change.boundingClientRect.height);
      },
      { root: box.current!.closest(".scroller"), rootMargin: "1200px" },
    );
    watcher.observe(box.current!);
    return () => watcher.disconnect();
  }, [last]);
  const drawn = last || height === null;
  return (
    <div
      ref={box}
      class={drawn ? "block" : "block away"}
      style={{ height: drawn ? "auto" : `${height}px` }}
    >
      {drawn && draw()}
    </div>
  );
}
