"""Git over the network, with one user's credential and nothing of the host's."""

import os
from base64 import b64encode
from dataclasses import dataclass

from abhed.access.server.refusal import Refusal
from abhed.core.programs import run_outside
from abhed.core.settings.schema import endpoint_within
from abhed.core.text import one_line
from abhed.data.team.people import Tenant
from abhed.execution.git import INERT, SYSTEM_PATH

SECONDS = 600
_INHERITED = (
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
)
_SETTINGS = {
    # A redirect would take the request, and the credential, to a place that nobody allowed.
    "http.followRedirects": "false",
    "transfer.fsckObjects": "true",
    "transfer.unpackLimit": "1",
    "gc.auto": "0",
}


@dataclass(frozen=True)
class Remote:
    url: str
    credential: str | None
    """`USER:PASSWORD`."""

    async def git(self, *words: str, most_bytes: int) -> str:
        settings = dict(_SETTINGS)
        if self.credential:
            basic = b64encode(self.credential.encode()).decode()
            settings["http.extraHeader"] = f"Authorization: Basic {basic}"
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "PATH": SYSTEM_PATH,
            "HOME": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": "http:https",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        limited = f'ulimit -f {most_bytes // 512} && exec git "$@" 2>&1'
        try:
            code, out, _ = await run_outside(
                ["/bin/sh", "-c", limited, "git", *INERT, *words], SECONDS, env
            )
        except TimeoutError:
            raise Refusal(424, f"{self.url} did not finish within {SECONDS} s.") from None
        said = out.decode(errors="replace")
        if code:
            hint = "" if self.credential else " If it needs a credential, add yours first."
            raise Refusal(424, f"Git failed on {self.url}: {one_line(said, 500)}{hint}")
        return said


def remote_for(tenant: Tenant, url: str, credentials: dict[str, str]) -> Remote:
    """`credentials` are the user's own, by the URL that they are for."""
    plain = url.startswith(("https://", "http://")) and not set(url) & set("?#% ")
    if not (plain and endpoint_within(tenant.remotes, url)):
        allowed = ", ".join(tenant.remotes) or "none yet"
        raise Refusal(403, f"{tenant.tenant} does not allow that remote. It allows: {allowed}.")
    matching = [each for each in credentials if endpoint_within([each], url)]
    return Remote(url, credentials[max(matching, key=len)] if matching else None)
