"""SAML 2.0 sign-in, begun here: a redirect out, and a signed assertion posted back."""

# mypy: disable-error-code="import-untyped"

import logging
import shutil

from saml2 import BINDING_HTTP_POST, BINDING_HTTP_REDIRECT
from saml2.client import Saml2Client
from saml2.config import SPConfig
from saml2.metadata import entity_descriptor
from saml2.saml import NAMEID_FORMAT_TRANSIENT

from abhed.access.server.oidc import Person
from abhed.access.server.refusal import Refusal
from abhed.core.errors import SettingsError
from abhed.core.settings.server import Saml
from abhed.core.text import one_line
from abhed.execution.git import SYSTEM_PATH

_LEEWAY = 30


class SamlProvider:
    def __init__(self, settings: Saml, url: str) -> None:
        if (xmlsec := shutil.which("xmlsec1") or shutil.which("xmlsec1", path=SYSTEM_PATH)) is None:
            raise SettingsError("SAML needs the program xmlsec1. Install it.")
        # It would log whole assertions.
        logging.getLogger("saml2").setLevel(logging.CRITICAL)
        self._settings = settings
        self._entity, self._consumer = f"{url}/v1/auth/saml/metadata", f"{url}/v1/auth/saml/acs"
        service = {
            "endpoints": {"assertion_consumer_service": [(self._consumer, BINDING_HTTP_POST)]},
            "allow_unsolicited": False,
            "authn_requests_signed": False,
            "want_response_signed": False,
            "want_assertions_or_response_signed": True,
        }
        table = {
            "entityid": self._entity,
            "xmlsec_binary": xmlsec,
            "metadata": {"local": [settings.metadata_file]},
            "allow_unknown_attributes": True,
            "accepted_time_diff": _LEEWAY,
            "service": {"sp": service},
        }
        try:
            self._config = SPConfig().load(table)
            (self._issuer,) = self._config.metadata.identity_providers()
        except Exception as error:
            raise SettingsError(
                f"{settings.metadata_file} must describe one identity provider: {error}"
            ) from None

    def metadata(self) -> bytes:
        return bytes(entity_descriptor(self._config).to_string())

    def request(self, state: str) -> tuple[str, str]:
        """The request's id, and where to send the browser."""
        id, info = Saml2Client(self._config).prepare_for_authenticate(
            self._issuer, relay_state=state, binding=BINDING_HTTP_REDIRECT
        )
        return id, dict(info["headers"])["Location"]

    def person(self, posted: str, request: str) -> Person:
        """The library takes a response twice, so the caller must use each request's id once."""
        try:
            response = Saml2Client(self._config).parse_authn_request_response(
                posted, BINDING_HTTP_POST, outstanding={request: "/"}
            )
            assertion = response.assertion
            confirmed = [
                each.subject_confirmation_data for each in assertion.subject.subject_confirmation
            ]
            audiences = [
                it.text
                for each in assertion.conditions.audience_restriction
                for it in each.audience
            ]
        except Exception as error:
            # Bad input raises many kinds, some of them plain Exception.
            cause = one_line(f"{type(error).__name__}: {error}", 200)
            raise Refusal(401, f"The provider's response is refused ({cause}).") from None
        # Where only the assertion is signed, only what is inside it counts.
        bound = any(
            it and (it.in_response_to, it.recipient) == (request, self._consumer)
            for it in confirmed
        )
        if not (bound and self._entity in audiences):
            raise Refusal(401, "The provider's response is for another sign-in or another service.")
        values: dict[str, list[str]] = {}
        for statement in assertion.attribute_statement:
            for attribute in statement.attribute:
                found = [each.text for each in attribute.attribute_value if each.text]
                values |= dict.fromkeys(
                    filter(None, (attribute.name, attribute.friendly_name)), found
                )
        named, attribute = assertion.subject.name_id, self._settings.user_attribute
        lasting = [named.text] if named and named.format != NAMEID_FORMAT_TRANSIENT else []
        if not (ids := values.get(attribute, []) if attribute else lasting):
            raise Refusal(
                401, "The provider gave no lasting id. The operator sets saml.user_attribute."
            )
        name = (values.get("displayName") or values.get("mail") or ids)[0]
        return Person(f"saml:{ids[0]}", name, values.get(self._settings.groups_attribute, []))
