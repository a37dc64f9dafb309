package bulk

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
)

// maxCheckers bounds the memory of the requests that are being checked.
const maxCheckers = 4

// A Write is a change that may take several requests.
type Write[Request proto.Message, Response withWarnings] struct {
	Pieces []Piece
	Where  locate.Locator
	Method session.Method[Request, Response]
	// Request builds the nth request.
	Request func(n int, p Piece) Request
	// Before, if set, runs once the input is known to be valid.
	Before func() error
	// Again, if set, amends a request that failed with err, and says whether to send it again.
	Again func(request Request, where locate.Locator, err error) (bool, error)
	// Answer, if set, sees each response before it is joined, and may change it. An error ends the write.
	Answer func(p Piece, response Response) error
	// Joined gets the lists of every response, even if a later request fails, and the last revision.
	Joined Response
}

// Send validates every request, and only then sends them in order.
func (w Write[Request, Response]) Send(ctx context.Context, s *session.Session) error {
	requests := make([]Request, len(w.Pieces))
	for n, p := range w.Pieces {
		requests[n] = w.Request(n, p)
	}
	if len(requests) > 1 {
		s.Out.Progress(fmt.Sprintf("checking %d requests", len(requests)))
	}
	invalid := checkAll(requests, w.Pieces, w.Where)
	s.Out.Progress("")
	if invalid != nil {
		return invalid
	}
	if w.Before != nil {
		if err := w.Before(); err != nil {
			return err
		}
	}

	for n, p := range w.Pieces {
		response, err := w.sendOne(ctx, s, requests[n], p.Locator(w.Where))
		if err != nil && n > 0 {
			return w.stoppedAt(n, exit.From(err))
		}
		if err != nil {
			return err
		}
		if w.Answer != nil {
			err = w.Answer(p, response)
		}
		if p.Join(w.Joined, response); err != nil {
			return exit.From(err).Advise("Only part of the input took effect. It is safe to run the command again.")
		}
		if len(w.Pieces) > 1 {
			s.Out.Notef("request %d of %d done: %s", n+1, len(w.Pieces), contents(p))
		}
	}
	return nil
}

// checkAll checks the request of each piece as the server will, on all cores, and returns every problem.
func checkAll[Request proto.Message](requests []Request, pieces []Piece, where locate.Locator) (invalid error) {
	refusals := make([]error, len(requests))
	var preparer engine.Preparer
	var checks sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), maxCheckers)
	for first := range workers {
		checks.Go(func() {
			for n := first; n < len(requests); n += workers {
				_, refusals[n] = preparer.Prepare(requests[n])
			}
		})
	}
	checks.Wait()
	for n, p := range pieces {
		invalid = exit.Join(invalid, p.Locator(where).BadInput(refusals[n]))
	}
	return invalid
}

func (w Write[Request, Response]) sendOne(ctx context.Context, s *session.Session, request Request, where locate.Locator) (Response, error) {
	for start := time.Now(); ; {
		response, err := session.Send(ctx, s, w.Method, request, where)
		if err == nil || w.Again == nil || time.Since(start) > s.Timeout {
			return response, err
		}
		if again, whyNot := w.Again(request, where, err); !again {
			return response, cmp.Or(whyNot, err)
		}
	}
}

func (w Write[Request, Response]) stoppedAt(n int, f *exit.Error) error {
	f = f.Advise("Request %d of %d failed, so only part of the input took effect.", n+1, len(w.Pieces)).
		Advise("  done:      %s", contents(w.Pieces[:n]...)).
		Advise("  failed:    %s", contents(w.Pieces[n]))
	if rest := w.Pieces[n+1:]; len(rest) > 0 {
		f = f.Advise("  not sent:  %s", contents(rest...))
	}
	return f.Advise("It is safe to run the command again: what is done stays as it is.")
}
