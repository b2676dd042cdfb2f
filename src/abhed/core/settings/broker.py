"""How a worker reaches the egress broker. The broker's own settings are in `abhed.egress`."""

from abhed.core.settings.section import Positive, Section


class BrokerSettings(Section, frozen=True):
    url: str | None = None
    """The broker's `https` address. Without one there is no `fetch` or `web_search` tool."""
    ca_file: str | None = None
    """The CA that signed the broker's certificate. Else the system's."""
    client_cert_file: str | None = None
    """This worker's certificate."""
    client_key_file: str | None = None
    """Its private key, unless that is in the same file."""
    search: bool = False
    """Whether to offer `web_search`."""
    timeout: Positive = 120
    """Seconds for one call."""
