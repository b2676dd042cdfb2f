"""Tells from a query's shape what is being asked."""

import re
from typing import Literal

from msgspec import Struct

Shape = Literal["identifier", "structure", "language"]
Kind = Literal[
    "name",
    "literal",
    "definition",
    "references",
    "callers",
    "callees",
    "subtypes",
    "outline",
    "map",
    "question",
]

_NAME = r"(?:[^\W\d]|\$)[\w$]*(?:(?:\.|::|#|->)[\w$]+)*"
_NOUN = "(?:function|method|class|struct|type|interface|trait|enum|constant|macro|symbol)"
_PARTS = {
    "<name>": rf"(?:the )?(?:{_NOUN} )?(?P<subject>{_NAME})[!?]?(?:\(\))?(?: {_NOUN})?"
    r"(?: (?:in|at) (?P<path>\S*[./]\S*?)(?::(?P<line>\d+))?)?",
    "<file>": r"(?:the )?(?:file )?(?P<subject>\S*[./]\S*)",
}
_FORMS: tuple[tuple[Kind, str], ...] = (
    ("callers", "(?:callers?|call ?sites|calls)(?: of| to| for|:)? <name>"),
    ("callers", r"(?:who|what|which \w+|what \w+|\w+ that) (?:calls?|invokes?) <name>"),
    ("callers", "where (?:is|are) <name> (?:called|invoked)(?: from)?"),
    ("callers", "<name> (?:callers|call ?sites)"),
    ("callees", "callees(?: of|:)? <name>"),
    ("callees", "what does <name> call"),
    ("references", "(?:references?|refs|usages?|uses)(?: of| to| for|:) <name>"),
    ("references", r"(?:who|what|which \w+) (?:uses?|imports?|references?) <name>"),
    ("references", "where (?:is|are) <name> (?:used|referenced|imported)"),
    ("references", "<name> (?:references|usages)"),
    ("subtypes", "(?:subclasses|subtypes|implementations|implementers)(?: of|:)? <name>"),
    ("subtypes", r"(?:who|what|\w+ that|which \w+) (?:extends?|implements?|inherits? from) <name>"),
    ("definition", "(?:go to )?(?:definitions?|declarations?)(?: of| for|:)? <name>"),
    ("definition", "where (?:is|are) <name>(?: defined| declared| implemented)?"),
    ("definition", "<name> definition"),
    ("definition", f"(?:def|fn|func|{_NOUN}) <name>"),
    ("outline", "(?:outline|structure|symbols|functions|classes|methods)(?: of| in|:)? <file>"),
    ("outline", "(?:outline|methods|members)(?: of| in|:)? <name>"),
    ("outline", r"(?:what|which)(?: \w+)?(?: is| are|'s) (?:defined )?in <file>"),
    ("outline", r"(?:symbols|functions|classes|methods|definitions) defined in <file>"),
    ("outline", "<file> outline"),
    ("map", "(?:repo |repository |code ?base |project )?(?:map|overview)(?: of| for|:)? <file>"),
    ("map", "(?:repo|repository|code ?base|project)[ -]?(?:map|overview|structure|outline)"),
    ("map", "(?:map|overview|structure|outline) of (?:the |this )?(?:repo\\w*|code ?base|project)"),
)
_FILE = r"[\w.@/-]+\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|[ch](?:pp)?|cc|cs|rb|md|rst)"


class Ask(Struct, frozen=True):
    query: str
    kind: Kind
    subject: str = ""
    path: str = ""
    line: int = 0
    """With `path`: which of the things of that name is meant."""

    @property
    def shape(self) -> Shape:
        if self.kind in ("name", "literal"):
            return "identifier"
        return "language" if self.kind == "question" else "structure"

    @property
    def doubtful(self) -> bool:
        """`where is caching implemented` is about a symbol only if there is one of that name."""
        plain = self.subject.isalpha() and self.subject.islower() and not self.path
        loose = re.match(rf"(?i)where|{_NOUN} ", self.query)
        return self.shape == "structure" and plain and bool(loose)

    @property
    def name(self) -> str:
        return self._parts()[-1]

    @property
    def owner(self) -> str:
        """`Parser` in `Parser.feed`."""
        return ["", *self._parts()][-2]

    def _parts(self) -> list[str]:
        return re.split(r"\.|::|#|->", self.subject)


def classify(query: str) -> Ask:
    query = query.strip()
    if quoted := re.fullmatch(r'"([^"\n]+)"', query):
        return Ask(query, "literal", quoted[1])
    plain = " ".join(re.sub(r"[`\"]|(?<!\w)'|'(?!\w)", "", query).split()).rstrip("?")
    if re.fullmatch(_FILE, plain):
        return Ask(query, "outline", plain)
    if name := re.fullmatch(rf"[@.]?({_NAME})!?(?:\(\)?)?", plain):
        return Ask(query, "name", name[1])
    if plain and " " not in plain:
        return Ask(query, "literal", plain)
    plain = re.sub(r"(?i)^(?:(?:find|show|list|get|me|all|the) )+", "", plain).rstrip(".")
    for kind, form in _FORMS:
        for part, pattern in _PARTS.items():
            form = form.replace(part, pattern)
        if found := re.fullmatch(form, plain, re.IGNORECASE):
            parts = found.groupdict("")
            line = int(parts.get("line", "")[:9] or 0)
            return Ask(query, kind, parts.get("subject", ""), parts.get("path", ""), line)
    return Ask(query, "question", query)
