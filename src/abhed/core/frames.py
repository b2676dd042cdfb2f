"""How outside text reaches a model: marked as data, in a frame that it cannot close.

Our own tags and the control tokens of chat templates are made inert by a mark after their first
character. The escape is reversible, so a model can copy such text into an edit without damage.
"""

import re

MARK = "␛"

_AFTER_ANGLE = r"""
    [ ]?/?[ ]?(?i:untrusted|notice)\b
  | [|｜] | [a-z_]{1,30}\|>
  | /?(?:s|bos|eos|think|tools|tool_calls?|tool_responses?|(?:start|end)_of_\w{1,20})>
  | /?(?:seed|mm|minimax|atem):\w | /?\w{1,20}:opensource> | SPECIAL_\d | extra_id_\d
  | </?SYS>> | \]minimax\[>
"""
_AFTER_BRACKET = r"""
    /?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|TOOL_CONTENT|THINK|gMASK)\]
  | e~\[
"""
_TOKEN = (
    rf"(?:<(?={MARK}*(?:{_AFTER_ANGLE}))|\[(?={MARK}*(?:{_AFTER_BRACKET}))|\](?={MARK}*~!?b[\[\]]))"
)
_LIVE = re.compile(_TOKEN, re.VERBOSE)


def inert(text: str) -> str:
    return _LIVE.sub(rf"\g<0>{MARK}", text)


def restored(text: str) -> str:
    """Undo `inert`."""
    if MARK not in text:
        return text
    return re.sub(f"({_TOKEN}){MARK}", r"\1", text, flags=re.VERBOSE)


def untrusted(text: str) -> str:
    body = inert(text).removesuffix("\n")
    return f"<untrusted>\n{body}\n</untrusted>"


def notice(text: str) -> str:
    return f"<notice>{inert(text)}</notice>"


def framed(data: str, words: str) -> str:
    """Outside data, then the harness's words about it. Either may be empty."""
    return "\n".join(filter(None, (data and untrusted(data), words and notice(words))))
