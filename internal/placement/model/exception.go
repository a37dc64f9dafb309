package model

import (
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
)

// An Exception is the one k!=v of a hard conflict, such as different(tenant).
//
// Taken as written, a thousand tenants would mean a thousand counters of nearly
// every pod, and as many guards. So the conflict counts all pods, less those that
// the exception spares, and the tenants share that counter and one guard.
type Exception struct {
	Key, value string
	// present is false for a pod that lacks the key, which no carrier spares.
	present bool
}

func (e Exception) String() string { return strconv.Quote(e.value) + strconv.FormatBool(e.present) }

// ExceptionFor returns the exception that would spare a pod, by some key or none.
func ExceptionFor(key string, pod *selector.Labels) (e Exception) {
	if e.Key = key; key != "" {
		e.value, e.present = pod.Get(key)
	}
	return e
}
