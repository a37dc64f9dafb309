// Package integration tests and measures clusters of real schedd processes: what
// they promise while members are killed, paused, stopped and restarted.
//
//	go test ./integration
//	go test ./integration/upgrade -run '^$' -bench Failover -benchtime 50x
//	go test ./integration -run LargeRestore -backup-mib 95
package integration
