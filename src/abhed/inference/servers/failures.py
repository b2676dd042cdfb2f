"""Reads servers' errors: is it worth asking again, and if the prompt was too long, for what?"""

import re
import time
from typing import Any

import msgspec

from abhed.core.messages import Failure
from abhed.core.text import one_line

_LIMITS = (
    r'"n_ctx": ?(\d+)',
    r"(?:context|model|sequence) (?:length|size|window)(?: is| of)?(?: only)? \(?(\d+)",
    r"max(?:imum)?_(?:num_tokens|model_len|seq_len|input_len)\W{1,3}(\d+)",
    r"(?:maximum|allowed) (?:allowed |input )?length \(?(\d+)",
    r"> ?(\d+)(?: tokens)? maximum",
    r"at most (\d+) (?:completion )?tokens",
    r"(?:limit|maximum) (?:of|is) (\d+)",
)
_WHAT = r"context|\bprompt\b|\binput\b|tokens|sequence|max_model_len"
_TOO_MUCH = r"exceed|too (?:long|large|big|many)|(?:long|larg|great)er than|overflow|not fit|maximum \w+ length"  # noqa: E501
_NOT_SIZE = r"rate.?limit|per min|quota|deadline exceeded|out of memory|budget has been"
_LASTING = r"--jinja|jinja|template|does not support|not supported|failed to parse tool call arg"
_PASSING = (408, 409, 425, 429)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "BadRequestError": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_KEY = "Give a key that it takes with the provider's api_key_env or api_key_command."
_ADVICE = {
    401: _KEY,
    403: _KEY,
    404: "Check the address and the model's name: `abhed doctor` lists what the server has.",
    407: "The proxy wants a password. Put it in the proxy variable, or the host in NO_PROXY.",
}


def failure_of(status: int, body: bytes, retry_after: str = "") -> Failure:
    """A `status` of 200 is an error that came inside a reply."""
    text = body.decode(errors="replace")
    message, code = _unwrapped(text)
    said = (one_line(message, 600) or "no reason given").removesuffix(".") + "."
    said = f"The server reported an error: {said}" if status == 200 else f"HTTP {status}: {said}"
    if status == 200:
        status = code or 500
    if status == 413 or (status in (400, 422, 500) and _is_overflow(text, message)):
        return Failure("overflow", said, window=_limit(text, message))
    if status in _PASSING or (
        status >= 500 and status != 501 and not re.search(_LASTING, message, re.IGNORECASE)
    ):
        return Failure("transient", said, retry_after=_seconds(retry_after))
    advice = "Redirects are not followed: give the final address." if status < 400 else ""
    return Failure("permanent", f"{said} {_ADVICE.get(status, advice)}".rstrip())


def _unwrapped(text: str) -> tuple[str, int | None]:
    """The message and the status inside any of the shapes that servers give an error."""
    try:
        value: Any = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return re.sub(r"<[^<>]*>", " ", text) if text.lstrip().startswith("<") else text, None
    code = None
    while isinstance(value, dict):
        stated = str(value.get("code"))
        code = int(stated) if re.fullmatch(r"[45]\d\d", stated) else code
        code = code or _STATUS_OF_TYPE.get(str(value.get("type")))
        inner = value.get("error") or value.get("message") or value.get("detail")
        if inner is None:
            break
        # Some put only the status's name under `error`, beside the real message.
        value = value.get("message") or inner if isinstance(inner, str) else inner
    return (value if isinstance(value, str) else text), code


def _is_overflow(text: str, message: str) -> bool:
    if re.search("context_length_exceeded|exceed_context_size", text):
        return True
    said = message.lower()
    sized = re.search(_WHAT, said) and re.search(_TOO_MUCH, said)
    return bool(sized) and not re.search(_NOT_SIZE, said)


def _limit(text: str, message: str) -> int | None:
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", message.lower())
    for pattern in _LIMITS:
        if found := re.search(pattern, f"{plain} {text}"):
            return int(found[1]) or None
    # In words that we have not seen, two sizes are what was sent and what fits.
    sizes = {int(each) for each in re.findall(r"\b\d{4,9}\b", plain)}
    return min(sizes) if len(sizes) == 2 else None


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    if not retry_after:
        return None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else None
