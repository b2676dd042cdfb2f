#!/usr/bin/env bash
# Checks that the console's committed types and built files match its source and the server's API.
# With --write, it regenerates them.
set -euo pipefail
cd "$(dirname "$0")/../console"

types=src/api/schema.d.ts
built=../src/abhed/access/server/static
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

npm ci --silent
"${PYTHON:-../.venv/bin/python}" -m abhed.access.server.app | node -e '
    // With a discriminator, the generator would flatten the union of events inside Entry.
    const document = JSON.parse(require("fs").readFileSync(0));
    delete document.components.schemas.Event.discriminator;
    console.log(JSON.stringify(document));
' >"$fresh/openapi.json"
npx --no -- openapi-typescript "$fresh/openapi.json" --output "$fresh/schema.d.ts" \
    --default-non-nullable=false --empty-objects-unknown >/dev/null

if [ "${1:-}" = --write ]; then
    cp "$fresh/schema.d.ts" "$types"
    npm run --silent format
    npm run --silent check
    npm run --silent build
    exit
fi

npm run --silent check
npm run --silent build -- --outDir "$fresh/static" --logLevel warn
if ! { diff -u "$types" "$fresh/schema.d.ts" && diff -rq "$built" "$fresh/static"; }; then
    echo "The console is out of date. Run scripts/console.sh --write, and commit the result." >&2
    exit 1
fi
