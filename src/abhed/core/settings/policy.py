"""Settings for permissions and hooks."""

from abhed.core.settings.section import Section


class Permissions(Section, frozen=True):
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
