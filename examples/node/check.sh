#!/usr/bin/env bash
# Runs client.js against a fresh schedd and checks what it prints. It needs Go,
# Node.js 20 and npm, and leaves nothing behind.
set -euo pipefail
cd "$(dirname "$0")"

work=$(mktemp -d)
schedd=
finish() {
	if [ -n "$schedd" ]; then
		kill "$schedd" && wait "$schedd" || cat "$work/schedd.log"
	fi
	rm -rf "$work"
}
trap finish EXIT

# The packages go to a copy, where Go's tools do not walk through them.
cp client.js package.json package-lock.json "$work"
(cd "$work" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
go build -buildvcs=false -o "$work/" ../../cmd/schedd ../freeports

read -r address _ <<<"$("$work/freeports")"
"$work/schedd" --dev --listen "$address" 2>"$work/schedd.log" &
schedd=$!

node "$work/client.js" "$address" "$PWD/../../proto" >"$work/output"
# How a reason is worded is for people, and may change.
sed 's/waits: .*slots.*/waits for slots/' "$work/output" | diff -u - <(
	cat <<-'END'
		build-1 goes to n1
		build-2 goes to n2
		build-3 waits for slots
		build-2 is released
		build-3 goes to n2
		a bad name is refused: INVALID_ARGUMENT
	END
)
cat "$work/output"
