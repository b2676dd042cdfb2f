// A real OpenID provider on loopback. Its one argument is a JSON file, which is read again at each
// sign-in for the groups of each account.
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const settings = () => JSON.parse(readFileSync(process.argv[2]));
const { port, key, redirects } = settings();
const groupsOf = (id) => settings().groups[id] ?? [];

new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [key] },
  clients: [
    {
      client_id: "abhed",
      client_secret: "a secret of the tests",
      redirect_uris: redirects,
      grant_types: [
        "authorization_code",
        "client_credentials",
        "urn:ietf:params:oauth:grant-type:device_code",
      ],
    },
  ],
  claims: { openid: ["sub"], profile: ["name", "groups"], email: ["email"] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, name: `Name of ${id}`, groups: groupsOf(id) }),
  }),
  extraTokenClaims: (_, token) => ({ groups: groupsOf(token.accountId ?? token.clientId) }),
  features: {
    deviceFlow: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
}).listen(port, "127.0.0.1");
