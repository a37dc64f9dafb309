package apierror

import "regexp"

var dialWrapping = regexp.MustCompile(`^connection error: desc = "(?:transport: )?(?:Error while dialing: |authentication handshake failed: )?(?:dial tcp \S+: )?(?:connect: )?(.*)"$`)

// DialCause strips the layers that gRPC and net put around "connection refused".
func DialCause(message string) string {
	return dialWrapping.ReplaceAllString(message, "$1")
}
