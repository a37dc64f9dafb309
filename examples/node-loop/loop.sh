#!/usr/bin/env bash
# A node's side of schedd: keeps the node live, and runs one worker for each pod
# that is placed on it.
#
#   schedctl node add n1 --ttl 15s
#   schedctl apply -f agents.yaml
#   ./loop.sh n1 ./worker.sh
#
# The worker is called with the pod's name, and stopped with SIGTERM. It can read
# the pod's annotations with `schedctl get pod NAME -o json`. One that exits by
# itself is not restarted: have the worker start a service if you want that.
set -euo pipefail

if [ $# -lt 2 ]; then
	echo "usage: $0 NODE WORKER [ARG...]" >&2
	exit 2
fi
node=$1
worker=("${@:2}")

main() {
	schedctl node heartbeat "$node" &
	mkfifo "$state/events"
	schedctl watch --node "$node" >"$state/events" &

	# A line is like: 42 pod shipper-0 placed on n1 uid=17
	# A name can be used again, so workers are known by their pod's uid.
	local kind name verb rest
	while read -r _ kind name verb rest; do
		case "$kind $verb" in
		"pod placed") start "${rest##*uid=}" "$name" ;;
		"pod removed") stop "${rest##*uid=}" ;;
		# The whole state follows. What is not in it was removed meanwhile.
		"resync ") rm -f "$state"/*.seen ;;
		"synced ") stop_unseen ;;
		esac
	done <"$state/events"
	echo "the watch has ended" >&2
	return 1
}

start() {
	local uid=$1 name=$2
	: >"$state/$uid.seen"
	if [ -e "$state/$uid.worker" ]; then return; fi
	echo "starting $name"
	"${worker[@]}" "$name" </dev/null &
	echo "$! $name" >"$state/$uid.worker"
}

# Removals come first in a revision, so waiting here keeps a worker from
# overlapping with the one that takes its place.
stop() {
	local uid=$1 pid name
	if [ ! -e "$state/$uid.worker" ]; then return; fi
	read -r pid name <"$state/$uid.worker"
	echo "stopping $name"
	# The id of a worker that has exited may by now be another process's.
	if grep -qx "$pid" <<<"$(jobs -pr)"; then kill "$pid" 2>/dev/null || true; fi
	wait "$pid" 2>/dev/null || true
	rm -f "$state/$uid.worker" "$state/$uid.seen"
}

stop_unseen() {
	local file
	for file in "$state"/*.worker; do
		if [ ! -e "${file%.worker}.seen" ]; then stop "$(basename "$file" .worker)"; fi
	done
}

clean_up() {
	local pid
	for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
	wait || wait # the signal that ends the loop can cut the first short
	rm -rf "$state"
}

shopt -s nullglob
state=$(mktemp -d "${TMPDIR:-/tmp}/node-loop.XXXXXX")
trap clean_up EXIT
trap 'exit 0' HUP INT TERM
main
