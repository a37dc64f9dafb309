// Package integration tests and measures clusters of real schedd processes: what
// they promise while members are killed, paused, stopped and restarted.
//
//	go test ./integration
//	go test ./integration -run '^$' -bench . -benchtime 100000x
package integration
