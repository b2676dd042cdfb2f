#!/bin/sh
# A local model fixes the failing test in a copy of examples/demo.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d "${TMPDIR:-/tmp}/abhed-demo.XXXXXX")
cp -R "$root/examples/demo/." "$copy"
cd "$copy"

"$root/.venv/bin/abhed" run --model "${MODEL:-local:HuggingFaceTB/SmolLM2-1.7B-Instruct}" \
    --verify "python3 -m unittest" "A test fails. Fix the bug." </dev/null

echo
diff -ru -x __pycache__ "$root/examples/demo" . || true
python3 -B -m unittest
echo "The fixed copy is in $copy"
