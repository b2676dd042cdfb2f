"""In each sample, `Shape` has the method `area`, which calls `scale`, and `Square` extends it."""

import pytest

from abhed.retrieval.chunks import cut
from abhed.retrieval.hits import Hit
from abhed.retrieval.matching import defining
from abhed.retrieval.sources import lines_of
from abhed.retrieval.symbols import holder, parse

SAMPLES = {
    "a.py": "class Shape:\n  def area(self):\n    return scale(1)\nclass Square(Shape): pass\n",
    "a.js": "class Shape {\n  area() {\n    return scale(1) } }\nclass Square extends Shape {}\n",
    "a.ts": "class Shape {\n area(): number {\n return scale(1) } }\nclass Square extends Shape {}",
    "a.tsx": "class Shape {\n area = () =>\n    <b>{scale(1)}</b> }\nclass Square extends Shape {}",
    "a.go": "package a; type Shape int\nfunc (s *Shape) area() int {\n  return m.scale(1) }\n",
    "a.rs": "struct Shape; impl Shape {\n  pub fn area(&self) {\n    m::scale(1); } }\n"
    "impl Shape for Square {}\n",
    "a.java": "class Shape {\n  int area() {\n return scale(1); } }\nclass Square extends Shape {}",
    "a.c": "struct Shape { int x; };\nstatic int *area(void) {\n  return scale(1); }\n",
    "a.cpp": "class Shape { int area(); };\nint Shape::area() {\n  return m::scale(1); }\n"
    "class Square : public Shape {};\n",
    "a.cs": "class Shape {\n public int area() {\n return m.scale(1); } }\nclass Square : Shape {}",
    "a.rb": "class Shape\n  def area\n    scale(1) end end\nclass Square < Shape; end\n",
}


@pytest.mark.parametrize("saved", ["plain", "with a BOM and CRLF"])
@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_calls_and_bases(path, saved):
    text = SAMPLES[path] if saved == "plain" else "\ufeff" + SAMPLES[path].replace("\n", "\r\n")
    symbols, mentions = parse(path, text.encode())
    assert ("Shape", "type", 1) in [(it.name, it.kind, it.line) for it in symbols]
    method = holder(symbols, 3)
    assert (method.title, method.line) == ("area" if path == "a.c" else "Shape.area", 2)
    assert mentions["(scale"] == [3]
    assert mentions.get(":Shape") == (None if path in ("a.go", "a.c") else [4])


@pytest.mark.parametrize("path", SAMPLES)
def test_tier_0_tells_a_definition_from_a_call(path):
    lines = SAMPLES[path].split("\n")
    assert defining("area")(Hit(path, 2, 0, lines[1])) >= 2
    assert defining("scale")(Hit(path, 3, 0, lines[2])) == 1


def test_chunks_follow_the_syntax_and_miss_no_line():
    body = "".join(f"    step_{n}()\n" for n in range(200))
    content = f"import os\n\n# About it.\ndef short():\n    pass\ndef long():\n{body}".encode()
    chunks = cut("a.py", lines_of(content), parse("a.py", content).symbols)
    assert [(it.title, it.start, it.end) for it in chunks[:2]] == [("", 1, 2), ("short", 3, 5)]
    assert [it.title for it in chunks[2:]] == ["long"] * 3
    assert [n for it in chunks for n in range(it.start, it.end + 1)] == [*range(1, 207)]
