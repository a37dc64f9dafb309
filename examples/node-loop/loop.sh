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
	# Exiting in the middle of stop would signal its worker twice. So a signal
	# only ends the watch, and with it the loop.
	local watch=$! ending=
	trap 'ending=1; kill "$watch" 2>/dev/null || true' HUP INT TERM

	# A line is like: 42 pod shipper-0 placed on n1 uid=17
	# A name can be used again, so workers are known by their pod's uid.
	local kind name verb rest
	while [ -z "$ending" ] && read -r _ kind name verb rest; do
		case "$kind $verb" in
		"pod placed") start "${rest##*uid=}" "$name" ;;
		"pod removed") stop "${rest##*uid=}" ;;
		# The whole state follows. What is not in it was removed meanwhile.
		"resync ") rm -f "$state"/*.seen ;;
		"synced ") stop_unseen ;;
		esac
	done <"$state/events"
	if [ -n "$ending" ]; then
		trap '' HUP INT TERM
		return 0
	fi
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
	if running "$pid"; then kill "$pid" 2>/dev/null || true; fi
	while running "$pid"; do sleep 0.05; done
	rm -f "$state/$uid.worker" "$state/$uid.seen"
}

running() { grep -qx "$1" <<<"$(jobs -pr)"; }

stop_unseen() {
	local file
	for file in "$state"/*.worker; do
		if [ ! -e "${file%.worker}.seen" ]; then stop "$(basename "$file" .worker)"; fi
	done
}

clean_up() {
	local pid
	for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
	wait
	rm -rf "$state"
}

shopt -s nullglob
state=$(mktemp -d "${TMPDIR:-/tmp}/node-loop.XXXXXX")
trap clean_up EXIT
trap 'exit 0' HUP INT TERM
main
