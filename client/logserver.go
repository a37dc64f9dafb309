package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	maxLogPart = 64 << 10
	// maxLogError is more than a member passes on.
	maxLogError = 1 << 10
	// offerProbe is quietProbe for a client with one connection. Its heartbeats find a member that
	// hangs, and are more frequent than this, so an idle agent sends no probes.
	offerProbe = 30 * time.Second
)

// ServeLogs answers the requests for the output of a node's pods, until ctx ends. It keeps a stream
// to one member, and waits out any outage, and members that are too old.
//
// read is called for each request, up to 64 at once, and must return when its context ends. Its
// writes wait for a reader who is slow. The reader gets the text of its error, as NOT_FOUND if that
// matches [fs.ErrNotExist].
//
// ServeLogs returns once every read has, and always with an error: the context's, or a refusal such
// as that of another node's certificate.
func (c *Client) ServeLogs(ctx context.Context, node string, read func(context.Context, *v1.LogsRequest, io.Writer) error) error {
	var reads sync.WaitGroup
	defer reads.Wait()
	var tried []*link
	var pause pause
	for !expired(ctx) {
		l, err := c.members.pick(ctx, anyMember, tried)
		if err != nil && !outage(err) {
			return new(call).giveUp(ctx, err)
		}
		if l == nil || err != nil {
			pause.take(ctx)
			tried = nil
			continue
		}
		offer, began := logOffer{link: l, node: node, read: read, reads: &reads}, time.Now()
		switch e, _ := decode(offer.serve(ctx, c.members)); {
		case e.Code == codes.InvalidArgument, e.Code == codes.PermissionDenied, e.Code == codes.Unauthenticated:
			return e
		case offer.heard:
			pause = 0
		}
		tried = c.members.afterStream(ctx, l, began, tried)
	}
	return new(call).giveUp(ctx, nil)
}

// A logOffer is one OfferLogs stream, and the answers to its requests.
type logOffer struct {
	link  *link
	node  string
	read  func(context.Context, *v1.LogsRequest, io.Writer) error
	reads *sync.WaitGroup
	heard bool
}

// serve returns why the stream ended.
func (o *logOffer) serve(ctx context.Context, m *members) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	interval := quietProbe
	if m.assigned != nil {
		interval = offerProbe
	}
	go m.probeWhileQuiet(ctx, o.link, interval)
	stream, err := v1.NewSchedulerServiceClient(o.link).OfferLogs(ctx, &v1.OfferLogsRequest{Node: o.node})
	if err != nil {
		return err
	}
	// A request stays here until the member stops listing it, so none is answered twice.
	known := map[string]context.CancelFunc{}
	for {
		open, err := stream.Recv()
		if err != nil {
			return err
		}
		o.heard = true
		for id, cancel := range known {
			if open.GetRequests()[id] == nil {
				cancel()
				delete(known, id)
			}
		}
		for id, request := range open.GetRequests() {
			if known[id] != nil {
				continue
			}
			answering, cancel := context.WithCancel(ctx)
			known[id] = cancel
			o.reads.Go(func() {
				err := o.answer(answering, id, request)
				// A part may be lost, and only the end of the stream can tell its reader so.
				if e, _ := decode(err); err != nil && answering.Err() == nil && e.Reason != v1.ErrorReason_ERROR_REASON_NOT_FOUND {
					end()
				}
			})
		}
	}
}

// answer returns an error if a part could not be sent.
func (o *logOffer) answer(ctx context.Context, id string, request *v1.LogsRequest) error {
	defer o.link.hold()()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := o.send(ctx, &v1.SendLogsRequest{Node: o.node, Id: id}); err != nil {
		return err
	}
	out := &outbox{ctx: ctx, filled: wait.NewSignal(), emptied: wait.NewSignal()}
	done := make(chan error, 1)
	o.reads.Go(func() { done <- o.read(ctx, request, out) })
	for {
		part := &v1.SendLogsRequest{Node: o.node, Id: id}
		select {
		case <-out.filled:
		case err := <-done:
			if part.End = true; err != nil {
				text := cmp.Or(err.Error(), "it failed")
				part.Error, part.NotFound = strings.ToValidUTF8(text[:min(len(text), maxLogError)], "?"), errors.Is(err, fs.ErrNotExist)
			}
		}
		part.Data = out.take()
		if err := o.send(ctx, part); err != nil || part.End {
			return err
		}
	}
}

func (o *logOffer) send(ctx context.Context, part *v1.SendLogsRequest) error {
	for pause := pause(0); ; pause.take(ctx) {
		_, err := v1.NewSchedulerServiceClient(o.link).SendLogs(ctx, part)
		if e, _ := decode(err); e.Reason != v1.ErrorReason_ERROR_REASON_OVERLOADED {
			return err
		}
	}
}

// An outbox gathers what is written while a part is on its way, so that short lines do not cost a call each.
type outbox struct {
	ctx             context.Context
	filled, emptied wait.Signal

	mu   sync.Mutex
	data []byte
}

func (b *outbox) Write(p []byte) (written int, _ error) {
	for b.ctx.Err() == nil {
		b.mu.Lock()
		n := min(len(p)-written, maxLogPart-len(b.data))
		b.data = append(b.data, p[written:written+n]...)
		b.mu.Unlock()
		if n > 0 {
			b.filled.Raise()
		}
		if written += n; written == len(p) {
			return written, nil
		}
		b.emptied.Wait(b.ctx)
	}
	return written, b.ctx.Err()
}

func (b *outbox) take() (data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, b.data = b.data, nil
	b.emptied.Raise()
	return data
}
