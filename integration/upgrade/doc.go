// Package upgrade tests and measures today's build beside the last release, both
// as real processes. What needs the release skips without git or its history.
//
//	go test ./integration/upgrade
//	go test ./integration/upgrade -run '^$' -bench Failover -benchtime 50x
//	go test ./integration/upgrade -run '^$' -bench 'SlowSyncs|Throughput'
package upgrade
