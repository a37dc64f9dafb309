//go:build linux

package sim

import (
	"slices"
	"sync"
)

// hooks are functions that faults add and take away.
type hooks[F any] struct {
	mu   sync.Mutex
	list []*F
}

func (h *hooks[F]) add(f F) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list = append(h.list, &f)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.list = slices.DeleteFunc(h.list, func(other *F) bool { return other == &f })
	}
}

func (h *hooks[F]) all() (all []F) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.list {
		all = append(all, *f)
	}
	return all
}
