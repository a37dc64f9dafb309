package ui

import (
	"context"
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
	// patience is how long a page's request waits for a call. A browser has only six
	// connections to a host, and slow calls must not take those that tell it is live.
	patience = 500 * time.Millisecond
	// An answer that no page has asked for in this time is dropped, and its call cancelled.
	forgetAfter = 15 * time.Second
)

// paced shares costly answers among all pages.
type paced[T any] struct {
	ctx     context.Context // ends all calls
	timeout time.Duration   // of each

	mu      sync.Mutex
	answers map[string]*pacedAnswer[T] // by what was asked
}

type pacedAnswer[T any] struct {
	reply[T]
	version string // of the cluster when it was asked; empty if that failed
	rest    time.Duration
	call    chan struct{} // closed when the call in flight ends; nil if there is none
	cancel  context.CancelFunc
	forget  *time.Timer
}

func newPaced[T any](ctx context.Context, timeout time.Duration) *paced[T] {
	return &paced[T]{ctx: ctx, timeout: timeout, answers: map[string]*pacedAnswer[T]{}}
}

// get returns the latest answer for a key. It first asks again if the cluster has
// changed, and either it has rested or the user insists.
func (p *paced[T]) get(key, version string, insist bool, ask func(context.Context) (T, error)) reply[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.wanted(key)
	if a.call == nil && version != a.version && (insist || time.Since(a.answered) >= a.rest) {
		p.start(a, version, ask)
	}
	if call := a.call; call != nil {
		p.mu.Unlock()
		select {
		case <-call:
		case <-time.After(patience):
		}
		p.mu.Lock()
	}
	result := a.reply
	result.Asking = a.call != nil
	result.Lags = !a.answered.IsZero() && version != a.version && (result.Asking || a.rest > noticeableRest)
	return result
}

// wanted returns the answer for a key, and keeps it for another while. The caller holds mu.
func (p *paced[T]) wanted(key string) *pacedAnswer[T] {
	if a := p.answers[key]; a != nil {
		a.forget.Reset(forgetAfter)
		return a
	}
	a := &pacedAnswer[T]{cancel: func() {}}
	a.forget = time.AfterFunc(forgetAfter, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if a.cancel(); p.answers[key] == a {
			delete(p.answers, key)
		}
	})
	p.answers[key] = a
	return a
}

// start makes a call in the background. The caller holds mu.
func (p *paced[T]) start(a *pacedAnswer[T], version string, ask func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(p.ctx, p.timeout)
	a.call, a.cancel = make(chan struct{}), cancel
	go func() {
		defer cancel()
		began := time.Now()
		value, err := ask(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		close(a.call)
		a.call, a.reply = nil, reply[T]{Value: value, err: err, answered: time.Now()}
		if a.version, a.rest = "", shortestRest; err == nil {
			a.version, a.rest = version, min(max(restFactor*time.Since(began), shortestRest), longestRest)
		}
	}()
}
