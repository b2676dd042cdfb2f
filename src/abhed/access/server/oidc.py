"""OpenID Connect: the code flow with PKCE, the device flow, and the provider's bearer tokens."""

import os
import ssl
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import httpx2
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from abhed.access.server.refusal import Refusal
from abhed.core.errors import SettingsError
from abhed.core.events import Json
from abhed.core.routes import proxy_for
from abhed.core.settings.server import Oidc

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_LEEWAY = 30
_KEYS_FRESH, _KEYS_STALE = 10, 3600
"""Seconds before an unknown key id fetches the keys again, and before anything does."""
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class Person(NamedTuple):
    """As a provider describes someone."""

    id: str
    name: str
    groups: list[str]


class OidcProvider:
    def __init__(self, settings: Oidc) -> None:
        self.settings, variable = settings, settings.client_secret_env
        if variable and not os.environ.get(variable):
            raise SettingsError(f"oidc.client_secret_env names {variable}, which is not set.")
        self._secret = os.environ[variable] if variable else None
        self._trust = ssl.create_default_context()
        if settings.ca_file:
            self._trust.load_verify_locations(settings.ca_file)
        self._document: Json | None = None
        self._keys: tuple[float, KeySet] | None = None

    async def authorization_url(self, redirect: str, state: str, nonce: str, verifier: str) -> str:
        challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        query = {
            "response_type": "code",
            "client_id": self.settings.client_id,
            "scope": self.settings.scopes,
            "redirect_uri": redirect,
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        endpoint = await self._endpoint("authorization_endpoint")
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    async def redeem(self, code: str, redirect: str, nonce: str, verifier: str) -> Person:
        answer = await self._post(
            "token_endpoint",
            grant_type="authorization_code",
            code=code,
            redirect_uri=redirect,
            code_verifier=verifier,
        )
        return await self._signed_in(answer, nonce)

    async def start_device(self) -> Json:
        answer = await self._post("device_authorization_endpoint", scope=self.settings.scopes)
        if "device_code" not in answer:
            raise Refusal(424, f"The provider refused the device flow: {answer.get('error')}.")
        return answer

    async def poll_device(self, code: str) -> Person | str:
        """The person, or the provider's word for not yet."""
        answer = await self._post("token_endpoint", grant_type=DEVICE_GRANT, device_code=code)
        if answer.get("error") in ("authorization_pending", "slow_down"):
            return str(answer["error"])
        return await self._signed_in(answer, None)

    async def bearer(self, token: str) -> tuple[Person, int]:
        """With its expiry."""
        if self.settings.audience is None:
            raise Refusal(401, "This server takes only its own tokens. Run `abhed login`.")
        claims = await self._claims(token, self.settings.audience)
        return self._person(claims), int(claims["exp"])

    async def _signed_in(self, answer: Json, nonce: str | None) -> Person:
        if not isinstance(answer.get("id_token"), str):
            raise Refusal(401, f"The provider refused the sign-in: {answer.get('error')}.")
        claims = await self._claims(answer["id_token"], self.settings.client_id)
        if claims.get("nonce") != nonce or claims.get("azp") not in (None, self.settings.client_id):
            raise Refusal(401, "The provider's answer is for another sign-in. Sign in again.")
        assert self._document is not None
        if self.settings.groups_claim not in claims and "userinfo_endpoint" in self._document:
            headers = {"authorization": f"Bearer {answer.get('access_token')}"}
            more = await self._ask(self._document["userinfo_endpoint"], headers=headers)
            claims = more | claims if more.get("sub") == claims["sub"] else claims
        return self._person(claims)

    def _person(self, claims: Json) -> Person:
        claim, groups = self.settings.user_claim, claims.get(self.settings.groups_claim) or []
        unverified = claim == "email" and claims.get("email_verified") is False
        if not isinstance(id := claims.get(claim), str) or not id or unverified:
            raise Refusal(401, f"The provider vouches for no `{claim}` claim.")
        names = (claims.get(key) for key in ("name", "preferred_username", "email"))
        listed = groups if isinstance(groups, list) else [groups]
        return Person(f"oidc:{id}", str(next(filter(None, names), id)), [*map(str, listed)])

    async def _claims(self, token: str, audience: str) -> Json:
        try:
            try:
                claims = jwt.decode(token, await self._key_set(_KEYS_STALE), _ALGORITHMS).claims
            except InvalidKeyIdError:
                claims = jwt.decode(token, await self._key_set(_KEYS_FRESH), _ALGORITHMS).claims
            jwt.JWTClaimsRegistry(
                leeway=_LEEWAY,
                iss={"essential": True, "value": self.settings.issuer},
                aud={"essential": True, "value": audience},
                exp={"essential": True},
                sub={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            raise Refusal(401, f"That token is refused ({error}). Sign in again.") from None
        return claims

    async def _key_set(self, age: float) -> KeySet:
        if self._keys is None or time.monotonic() - self._keys[0] > age:
            listed = await self._ask(await self._endpoint("jwks_uri"))
            self._keys = time.monotonic(), KeySet.import_key_set({"keys": listed.get("keys", [])})
        return self._keys[1]

    async def _endpoint(self, name: str) -> str:
        issuer = self.settings.issuer
        if self._document is None:
            document = await self._ask(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if document.get("issuer") != issuer:
                raise Refusal(
                    424, f"The provider calls itself {document.get('issuer')}, not {issuer}."
                )
            self._document = document
        if name not in self._document:
            raise Refusal(424, f"The provider has no {name}.")
        return str(self._document[name])

    async def _post(self, endpoint: str, **form: str) -> Json:
        client, secret = self.settings.client_id, self._secret
        auth = (quote_plus(client), quote_plus(secret)) if secret else None
        return await self._ask(await self._endpoint(endpoint), form | {"client_id": client}, auth)

    async def _ask(
        self,
        url: str,
        form: dict[str, str] | None = None,
        auth: tuple[str, str] | None = None,
        headers: dict[str, str] | None = None,
    ) -> Json:
        try:
            async with httpx2.AsyncClient(
                verify=self._trust, proxy=proxy_for(url), trust_env=False, timeout=15, auth=auth
            ) as client:
                response = await client.request(
                    "POST" if form else "GET", url, data=form, headers=headers
                )
            return dict(response.json())
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise Refusal(424, f"The provider at {url} gave no usable answer: {error}") from None
