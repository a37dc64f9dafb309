#!/usr/bin/env bash
# A tour of schedd: three members, two workloads with rules, a pod that has to
# wait, and a leader that dies. It needs Go and bash, checks what it claims, and
# leaves nothing behind.
set -euo pipefail

main() {
	say "Build schedd and schedctl."
	go build -buildvcs=false -o "$work/bin/" ../cmd/schedd ../cmd/schedctl ./freeports

	say "Start three members on free loopback ports."
	local a b c
	read -r a b c <<<"$(freeports)"
	export SCHEDD_SERVERS=$a,$b,$c
	start_member a "$a" "a=$a,b=$b,c=$c"
	start_member b "$b" "a=$a,b=$b,c=$c"
	start_member c "$c" "a=$a,b=$b,c=$c"
	await "three members and a leader" all_members_up
	run schedctl cluster status

	say "Register five nodes, in three racks in two zones."
	run schedctl apply -f nodes.yaml

	say "Place a ZooKeeper ensemble, one member per node."
	run schedctl apply -f zookeeper.yaml
	check "three nodes each hold one member" [ "$(nodes_of -l app=zk | sort -u | count)" = 3 ]

	say "Place nine CI builds, at most two per node and three per rack. There is room for eight."
	run_expecting 3 schedctl apply -f builds.yaml
	run schedctl topology -l job=build
	check "eight builds are placed" [ "$(nodes_of -l job=build | count)" = 8 ]
	check "both limits hold" limits_hold

	say "Why does build-9 wait?"
	run_expecting 3 schedctl explain build-9

	local old_leader placements
	old_leader=$(leader)
	placements=$(schedctl get pods)
	say "Kill the leader, member $old_leader, without warning."
	kill_member "$old_leader"
	await "a new leader" schedctl cluster status
	run schedctl cluster status
	check "another member leads" [ "$(leader)" != "$old_leader" ]
	check "every pod is as it was" [ "$(schedctl get pods)" = "$placements" ]

	say "A build finishes. Nobody asks for build-9 again, yet it gets a place."
	run schedctl release build-1
	await "build-9 to be placed" is_placed build-9
	run schedctl get pods -l job=build
	check "build-9 is placed" is_placed build-9
	check "both limits still hold" limits_hold

	say "That is all. Stopping the members and removing their data."
}

# Telling the story.

say() { printf '\n%s== %s%s\n' "$bold" "$1" "$plain"; }

run() { run_expecting 0 "$@"; }

# Exit status 3 means "understood, but a pod has no place".
run_expecting() {
	local want=$1 status=0
	shift
	printf '\n$ %s\n' "$*"
	"$@" 2>&1 || status=$?
	[ "$status" = "$want" ] || fail "'$*' exited with $status, not $want"
}

check() {
	local claim=$1
	shift
	"$@" || fail "it is not true that $claim"
	echo "✓ $claim"
}

await() {
	local what=$1 deadline=$((SECONDS + 60))
	shift
	until "$@" >/dev/null 2>&1; do
		[ "$SECONDS" -lt "$deadline" ] || fail "gave up waiting for $what"
		sleep 0.1
	done
}

fail() {
	echo "demo failed: $1" >&2
	tail -n 20 "$work"/*.log >&2
	exit 1
}

# Asking the cluster. With jq at hand, these would be filters on `-o json`.

count() { awk 'END { print NR }'; }

leader() { schedctl cluster status | awk '$3 == "Leader" { print $1 }'; }

all_members_up() { [ "$(schedctl cluster status | grep -c -e Leader -e Follower)" = 3 ]; }

# Prints the node of each placed pod that the arguments select.
nodes_of() { schedctl get pods "$@" | awk '$2 == "Placed" { print $3 }'; }

is_placed() { [ -n "$(nodes_of "$1")" ]; }

limits_hold() {
	local builds rack
	builds=$(nodes_of -l job=build)
	sort <<<"$builds" | uniq -c | awk '$1 > 2 { exit 1 }' || return
	for rack in r1 r2 r3; do
		schedctl get nodes -l "rack=$rack" | awk 'NR > 1 { print $1 }' >"$work/rack"
		[ "$(grep -c -x -F -f "$work/rack" <<<"$builds")" -le 3 ] || return
	done
}

# Running the members.

start_member() {
	local name=$1 address=$2 peers=$3
	echo "\$ schedd --name $name --data-dir … --listen $address --peers $peers &"
	schedd --name "$name" --data-dir "$work/$name" --listen "$address" --peers "$peers" >"$work/$name.log" 2>&1 &
	echo $! >"$work/$name.pid"
}

kill_member() {
	local pid
	pid=$(cat "$work/$1.pid")
	rm "$work/$1.pid"
	{ kill -9 "$pid" && wait "$pid"; } 2>/dev/null || true
}

clean_up() {
	local name
	for name in a b c; do
		if [ -f "$work/$name.pid" ]; then kill_member "$name"; fi
	done
	rm -rf "$work"
}

bold='' plain=''
if [ -t 1 ]; then bold=$'\033[1m' plain=$'\033[0m'; fi

# Settings meant for a real cluster must not reach this one.
for variable in ${!SCHEDD_*}; do unset "$variable"; done

work=$(mktemp -d "${TMPDIR:-/tmp}/schedd-demo.XXXXXX")
trap clean_up EXIT
trap 'exit 1' HUP INT PIPE TERM
work=$(CDPATH='' cd "$work" && pwd)
PATH=$work/bin:$PATH
CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")"

main
