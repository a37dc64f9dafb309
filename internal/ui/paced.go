package ui

import (
	"sync"
	"time"
)

const (
	// A call that took a second is not repeated for restFactor seconds, so open
	// pages keep the cluster busy for a small share of its time.
	restFactor   = 30
	shortestRest = time.Second
	longestRest  = 2 * time.Minute
	// noticeableRest is the longest that passes for live.
	noticeableRest = 5 * time.Second
)

// paced shares one costly answer among all pages.
type paced[T any] struct {
	mu       sync.Mutex
	answer   T
	version  string // of the cluster when it was asked; empty if it never was
	answered time.Time
	rest     time.Duration
}

// get asks again if the cluster has changed and either it has rested or the user
// insists. An answer lags if it is out of date and the rest is a long one.
func (p *paced[T]) get(version string, insist bool, ask func() (T, error)) (answer T, lags bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if start := time.Now(); version != p.version && (insist || start.Sub(p.answered) >= p.rest) {
		answer, err := ask()
		if err != nil {
			return answer, false, err
		}
		p.answer, p.version, p.answered = answer, version, time.Now()
		p.rest = min(max(restFactor*time.Since(start), shortestRest), longestRest)
	}
	return p.answer, version != p.version && p.rest > noticeableRest, nil
}
