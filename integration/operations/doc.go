// Package operations tests what operators rely on, with real processes: the
// commands of docs/operations.md, crashes at each step of writing files, and data
// that earlier versions wrote.
package operations
