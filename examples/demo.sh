#!/usr/bin/env bash
# A tour of schedd: three members, two workloads with rules, a pod that has to
# wait, a leader that dies, and real servers that are updated under requests. It
# needs Go and bash, checks what it claims, and leaves nothing behind.
set -euo pipefail

main() {
	say "Build schedd, schedctl and a small web server."
	go build -buildvcs=false -o "$work/bin/" ../cmd/schedd ../cmd/schedctl ./freeports ./web
	chmod a+rx "$work" "$work/bin" "$work/bin/web" # for the tasks' user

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
	placements=$(schedctl get pods -o yaml)
	say "Kill the leader, member $old_leader, without warning."
	kill_member "$old_leader"
	await "a new leader" schedctl cluster status
	run schedctl cluster status
	check "another member leads" [ "$(leader)" != "$old_leader" ]
	check "every pod is as it was" [ "$(schedctl get pods -o yaml)" = "$placements" ]

	say "A build finishes. Nobody asks for build-9 again, yet it gets a place."
	run schedctl release build-1
	await "build-9 to be placed" is_placed build-9
	run schedctl get pods -l job=build
	check "build-9 is placed" is_placed build-9
	check "both limits still hold" limits_hold

	say "So far nothing has run. Start three agents, as three more machines would."
	start_agent w1 7100-7999
	start_agent w2 8100-8999
	start_agent w3 9100-9999
	await "three agents" all_agents_up
	run schedctl get nodes -l pool=web

	say "Run a web server on each."
	run schedctl apply -f web/web.yaml
	await "three servers" all_serve 1
	run schedctl get endpoints -l app=web
	ask_each
	check "each agent runs one server" [ "$(nodes_of -l app=web | sort -u | count)" = 3 ]

	say "Roll out version 2, under requests that go wherever the endpoints say."
	schedctl get endpoints -l app=web --port http --watch >"$work/endpoints" 2>"$work/endpoints.log" &
	await "the endpoints" [ -s "$work/endpoints" ]
	send_requests >"$work/answers" 2>"$work/requests.log" &
	local requests=$!
	await "a first answer" [ -s "$work/answers" ]
	sed 's/VERSION: "1"/VERSION: "2"/' web/web.yaml >"$work/web-2.yaml"
	run schedctl apply -f - <"$work/web-2.yaml"
	await "version 2 everywhere" all_serve 2
	await "the old servers to stop" only_three_tasks
	touch "$work/enough"
	wait "$requests"
	ask_each
	check "version 1 answered $(answers '^version 1') requests" [ "$(answers '^version 1')" -gt 0 ]
	check "version 2 answered $(answers '^version 2') requests" [ "$(answers '^version 2')" -gt 0 ]
	check "no request failed" [ "$(answers -v '^version [12] from web-')" = 0 ]
	check "each agent still runs one server" [ "$(nodes_of -l app=web | sort -u | count)" = 3 ]

	say "That is all. Stopping the servers, agents and members, and removing their data."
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

all_agents_up() { [ "$(schedctl get nodes -l pool=web | grep -c Ready)" = 3 ]; }

only_three_tasks() { [ "$(schedctl get tasks -l app=web | grep -c '^web-')" = 3 ]; }

# Asking the servers.

# Prints the answer of the server at HOST:PORT. With curl at hand, this would be curl.
ask() {
	local line answer=''
	{
		printf 'GET / HTTP/1.0\r\n\r\n' >&3
		while read -r -t 30 line <&3; do answer=$line; done
	} 3<>"/dev/tcp/${1%:*}/${1##*:}" && [ -n "$answer" ] && echo "$answer"
}

ask_each() {
	local server
	for server in $(schedctl get endpoints -l app=web --port http); do
		printf '%s answers: ' "$server"
		ask "$server" || fail "$server does not answer"
	done
}

all_serve() { [ "$(ask_each | grep -c "version $1 from")" = 3 ]; }

# A load balancer that never tries twice. It prints a line for each request.
send_requests() {
	local sent=0 servers
	trap exit TERM # which, unlike the default, waits for the command at hand
	until [ -e "$work/enough" ]; do
		read -r -a servers <<<"$(tail -n 1 "$work/endpoints")"
		if [ "${#servers[@]}" = 0 ] || ! ask "${servers[sent++ % ${#servers[@]}]}"; then echo failed; fi
		sleep 0.01
	done
}

answers() { grep -c "$@" "$work/answers" || true; }

# Running the members and agents.

start_member() {
	local name=$1 address=$2 peers=$3
	echo "\$ schedd --name $name --data-dir … --listen $address --peers $peers &"
	schedd --name "$name" --data-dir "$work/$name" --listen "$address" --peers "$peers" >"$work/$name.log" 2>&1 &
	echo $! >"$work/$name.pid"
}

# These share a machine, so each has its own ports. Without cgroups there are none to remove.
start_agent() {
	local name=$1 flags=(--label pool=web --ports "$2" --cgroup none --insecure)
	if [ "$EUID" = 0 ]; then flags+=(--user nobody); fi
	echo "\$ schedd agent --name $name --data-dir … ${flags[*]} &"
	schedd agent --name "$name" --data-dir "$work/$name" "${flags[@]}" >"$work/$name.log" 2>&1 &
}

kill_member() {
	local pid
	pid=$(cat "$work/$1.pid")
	{ kill -9 "$pid" && wait "$pid"; } 2>/dev/null || true
}

# Prints the id of every process that runs a program which this demo built. Tasks and
# their supervisors outlive an agent, so the shell's own jobs are not all of them.
our_processes() {
	local process program
	if [ ! -e /proc/self/exe ]; then
		lsof -t "$work"/bin/* || true
		return
	fi
	for process in /proc/[0-9]*; do
		for program in "$work"/bin/{schedd,schedctl,web}; do
			if [ "$process/exe" -ef "$program" ]; then echo "${process#/proc/}"; fi
		done
	done
}

# shellcheck disable=SC2046,SC2086 # these are lists of process ids
clean_up() {
	local left
	trap '' HUP INT PIPE TERM
	{
		kill $(jobs -pr) || true
		while left=$(our_processes) && [ -n "$left" ]; do
			kill -9 $left || true
			sleep 0.1
		done
		wait
	} 2>/dev/null
	rm -rf "$work"
}

anyone_can_enter() (
	CDPATH='' cd -P "$1" || exit
	while [[ $(ls -ld .) == d????????[xt]* ]]; do
		if [ . -ef .. ]; then exit 0; fi
		cd -P ..
	done
	exit 1
)

bold='' plain=''
if [ -t 1 ]; then bold=$'\033[1m' plain=$'\033[0m'; fi

# Settings meant for a real cluster must not reach this one.
for variable in ${!SCHEDD_*}; do unset "$variable"; done

tmp=${TMPDIR:-/tmp}
if [ "$EUID" = 0 ] && ! anyone_can_enter "$tmp"; then tmp=/tmp; fi # root's tasks run as nobody
work=$(mktemp -d "$tmp/schedd-demo.XXXXXX")
trap clean_up EXIT
trap 'exit 1' HUP INT PIPE TERM
work=$(CDPATH='' cd "$work" && pwd)
PATH=$work/bin:$PATH
CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")"

main
