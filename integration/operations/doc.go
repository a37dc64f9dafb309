// Package operations tests what operators rely on, with real processes: a crash
// at each step of writing files, and data that earlier versions wrote.
package operations
