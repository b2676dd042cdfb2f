"""From a name such as `vllm:qwen3-coder` to a kind of server and its addresses."""

from abhed.core.errors import SettingsError
from abhed.core.events import Role
from abhed.core.settings.models import Choice, Provider
from abhed.core.settings.schema import Config
from abhed.inference.servers.kinds import SERVERS, Server, base_address

LOCAL = "local"
NO_MODEL = """\
No model is set. Name a server or a local model, here or in config.toml:
  abhed run --model openai:MODEL --base-url http://HOST:8000/v1 "your task"
  abhed run --model local:PATH.gguf "your task"    (or local:OWNER/REPO, from Hugging Face)"""


def choices(config: Config, role: Role) -> list[Choice]:
    """What may name a role's model and effort, from the strongest, before the plain settings."""
    settings, flags = config.settings, config.flags
    # The values come from the settings, where the managed ones have had their say.
    given = Choice(
        settings.model if flags.get("model") else None,
        settings.effort if flags.get("effort") else None,
    )
    task = settings.task_classes.get(settings.task_class or "", Choice())
    main = [given, task, settings.roles.get("main", Choice())]
    if role == "main":
        return main
    own = settings.roles.get(role, Choice())
    return [own] if own.model else [own, *main]


def model_for(config: Config, role: Role = "main") -> str | None:
    named = (choice.model for choice in choices(config, role))
    return next(filter(None, named), config.settings.model)


def provider_of(config: Config, name: str) -> tuple[str, Provider, Server]:
    """The provider's name, its settings and its kind of server."""
    own, _, model = name.partition(":")
    providers = config.settings.providers
    if not model or not (own == LOCAL or own in SERVERS or own in providers):
        known = ", ".join(dict.fromkeys([*SERVERS, LOCAL, *providers]))
        raise SettingsError(
            f"Name the model as PROVIDER:MODEL, such as openai:{name or 'MODEL'}. "
            f"The providers are {known}; add your own under [providers.NAME]."
        )
    provider = providers.get(own, Provider())
    kind = "llamacpp" if own == LOCAL else provider.kind or own
    return own, provider, SERVERS.get(kind, SERVERS["openai"])


def addresses_of(config: Config, name: str, remembered: str | None = None) -> list[str]:
    """`remembered` is where it was probed.

    The plain `base_url` goes with the model that was named beside it, or else with the main one, so
    that `--model` never sends one provider's key to another's server.
    """
    own, provider, server = provider_of(config, name)
    plain, main = config.settings.base_url, model_for(config) or name
    beside = [it.table.get("model") for it in config.layers if it.table.get("base_url") == plain]
    partners = {str(each or main).partition(":")[0] for each in beside or [main]}
    if plain and own in partners:
        urls = [plain]
    else:
        urls = [*filter(None, (provider.base_url, *provider.replicas))]
    if not (urls := urls or [*filter(None, [remembered or server.address])]):
        raise SettingsError(
            f"{name} has no address. Give --base-url, or set base_url under [providers.{own}]."
        )
    return [*dict.fromkeys(base_address(server, url) for url in urls)]


def named_models(config: Config) -> list[str]:
    """Every model that the settings mention, the main one first."""
    settings = config.settings
    chosen = (each.model for each in (*settings.roles.values(), *settings.task_classes.values()))
    spare = (name for each in settings.models.values() for name in each.fallback)
    named = (model_for(config), settings.model, *chosen, *settings.models, *spare)
    return [*dict.fromkeys(filter(None, named))]
