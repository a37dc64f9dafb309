package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// logsPatience is how long ReadLogs goes on looking for a member that takes its request.
	logsPatience = 10 * time.Second
	// quietProbe is how long the member of a stream may be silent before it is probed, and how long it may then take.
	quietProbe = 4 * time.Second
)

// ReadLogs writes the output of a pod's work to w, as its node's agent sends it. With Follow, it
// returns when that run of the command has ended.
//
// Until the node has answered, it tries other members for about ten seconds. After that it repeats
// nothing, so the loss of a member or of the agent is an error, and w has only the first part.
// The reason is NO_AGENT if no agent answers, NOT_FOUND if the node has no such output, and
// OVERLOADED if it has too many readers. An error of w is returned as it is.
func (c *Client) ReadLogs(ctx context.Context, r *v1.LogsRequest, w io.Writer) error {
	var tried []*link
	var pause pause
	var last *Error
	for giveUp := time.Now().Add(logsPatience); !expired(ctx); {
		l, err := c.members.pick(ctx, anyMember, tried)
		switch {
		case err != nil:
			return new(call).giveUp(ctx, err)
		case l != nil:
			tried = append(tried, l)
			if last, err = c.readLogsFrom(ctx, l, r, w); last == nil {
				return err
			}
		case last != nil && (time.Now().After(giveUp) || last.Code == codes.Unimplemented):
			return last
		default:
			pause.take(ctx)
			tried = nil
		}
	}
	return new(call).giveUp(ctx, nil)
}

// readLogsFrom returns passed if another member may do better, and otherwise how the call ends.
func (c *Client) readLogsFrom(ctx context.Context, l *link, r *v1.LogsRequest, w io.Writer) (passed *Error, _ error) {
	defer l.hold()()
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	go c.members.probeWhileQuiet(attempt, l, quietProbe)
	stream, err := v1.NewSchedulerServiceClient(l).Logs(attempt, r)
	begun := false
	for err == nil {
		var part *v1.LogsResponse
		if part, err = stream.Recv(); err != nil {
			break
		}
		l.answers.Add(1)
		if begun = true; len(part.GetData()) > 0 {
			if _, err := w.Write(part.GetData()); err != nil {
				return nil, err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}

	e, fromSchedd := decode(err)
	gone := e.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER || !fromSchedd && interrupted(e.Code)
	switch {
	case expired(ctx):
		return nil, new(call).giveUp(ctx, nil)
	case gone && begun:
		return nil, &failure{code: codes.Unavailable, message: "the output was cut short: the member at " + l.address + " has gone; ask again"}
	case gone:
		return e, nil
	case !fromSchedd && e.Code == codes.Unimplemented:
		e.Reason = v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED
		e.Message = "the member at " + l.address + " runs a version that passes on no output; upgrade every member"
		return e, nil
	case !fromSchedd:
		judgeForeign(e, r, begun)
	}
	return nil, e
}

// probeWhileQuiet drops a link whose member hangs, which ends its streams, until ctx ends. It sends
// nothing while other calls get answers.
func (m *members) probeWhileQuiet(ctx context.Context, l *link, interval time.Duration) {
	for since := l.answers.Load(); wait.Sleep(ctx, interval); since = l.answers.Load() {
		m.replaceIfHung(l, since, quietProbe)
	}
}
