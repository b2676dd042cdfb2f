"""Turns code and questions into the same words."""

import re
from functools import lru_cache
from itertools import pairwise

Term = dict[str, float]
"""One word of a query, and the other ways to write it, each with a weight."""

_WORD = r"[^\W_]+"
_PIECE = r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+"
_UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
_MOST_TERMS = 32
_STOP = """a about after against all also an and any are as at be been being by can cannot code
could did do does for from get gets had has have how i if in into is it its like made make me my no
not of on one or our rather s should so some something such sure than that the their them
then there these they this those through to too up us was we were what when where whether which
while who why will with would you your"""
_ABBREVIATIONS = """address addr, allocate alloc, application app, argument arg, asynchronous async,
attribute attr, authentication auth authn login, authorization auth authz, buffer buf,
calculate calc compute, certificate cert, character char, command cmd, compare cmp,
configuration config conf cfg settings, connection conn, context ctx, convert conv, database db,
delete del remove, destination dest dst, dictionary dict, directory dir folder, document doc,
environment env, error err exception, evaluate eval, execute exec run, executable exe,
expression expr, extension ext, format fmt, function func fn, generate gen, identifier id,
image img, implementation impl, index idx, information info, initialize init, integer int,
javascript js, language lang, length len, library lib, maximum max, memory mem, message msg,
minimum min, number num, object obj, option opt, package pkg, parameter param,
password passwd pwd, permission perm, pointer ptr, previous prev, process proc, random rand,
receive recv, reference ref, regexp regex, repository repo, request req, response resp,
schedule sched, sequence seq, signature sig, source src, specification spec, statement stmt,
statistics stats, string str, synchronize sync, temporary temp tmp, transaction tx txn,
utility util, value val, variable var, check verify validate"""


@lru_cache(1 << 17)
def pieces(word: str) -> tuple[str, ...]:
    """`parseHTTPHeader` is parse, http, header. A script without spaces gives pairs of letters."""
    if word.isascii():
        return tuple(piece.lower() for piece in re.findall(_PIECE, word))
    runs = re.findall(_UNSPACED, word)
    pairs = [run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1))]
    return (*re.sub(_UNSPACED, " ", word).lower().split(), *pairs)


@lru_cache(1 << 17)
def _spelled(word: str) -> str:
    if word[0].isdigit() and len(word) > 6:
        return ""
    return word if len(parts := pieces(word)) < 2 else " ".join((word, *parts))


def spelled_out(text: str) -> str:
    """Each identifier, whole and in pieces."""
    return " ".join(map(_spelled, re.findall(_WORD, text)))


def split(text: str) -> list[str]:
    return [piece for word in re.findall(_WORD, text) for piece in pieces(word)]


def spelled_name(name: str) -> str:
    """With neighbours joined too, so that `websocket` finds `WebSocketServer`."""
    parts = split(name)
    return " ".join([*parts, *(left + right for left, right in pairwise(parts))])


@lru_cache(1)
def _tables() -> tuple[frozenset[str], dict[str, list[str]]]:
    others: dict[str, list[str]] = {}
    for group in map(str.split, _ABBREVIATIONS.split(",")):
        for word in group:
            others.setdefault(word, []).extend(group)
    return frozenset(_STOP.split()), others


def keywords(query: str) -> list[str]:
    """The words that carry a question's meaning, in order."""
    found = [word.lower() for word in spelled_out(query).split()]
    kept = [word for word in found if word not in _tables()[0]] or found
    return [*dict.fromkeys(kept)][:_MOST_TERMS]


def terms(query: str) -> list[Term]:
    words, others = keywords(query), _tables()[1]
    found = [
        dict.fromkeys(others.get(word) or others.get(word.removesuffix("s"), []), 0.7) | {word: 1.0}
        for word in words
    ]
    # People write "time zone" and "logs in" where code has `timezone` and `login`.
    neighbours = pairwise(split(query)[: _MOST_TERMS * 2])
    joined = {left + right for left, right in neighbours if left in words}
    return found + [{word: 1.0} for word in sorted(joined - {*words})]


def stem(word: str) -> str:
    """A start that the word's other forms share, for matching as a substring."""
    return re.sub(r"(?<=\w{4})(?:ations?|ing|ed|ies|es|s|e|y)$", "", word)


def best_line(lines: list[str], weights: dict[str, float]) -> int:
    """The index of the line that holds the most weight of these stems."""
    scores = [
        sum(weight for each, weight in weights.items() if each in line)
        for line in (line[:400].lower() for line in lines)
    ]
    return scores.index(max(scores))
