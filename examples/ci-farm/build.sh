#!/bin/sh
# Runs one build of a CI farm: waits for a free slot on any host, holds it while
# the command runs, and exits as the command did. Start as many as you like, from
# any machine. The slot of a build that is killed is free again after the ttl.
#
#   schedctl apply -f hosts.yaml
#   ./build.sh sh -c 'ssh "$SCHEDD_NODE" make -C /src'
#
# PRIORITY=10 puts a build ahead of those that wait. To take a host out of the
# farm and let its builds finish: schedctl node cordon HOST
exec schedctl run build --label job=build --nodes pool=ci --request slots=1 \
	--priority "${PRIORITY:-0}" --ttl 30s -- "$@"
