//go:build !unix

package machine

func openFiles() int { return 0 }
