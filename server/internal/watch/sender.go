package watch

import (
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxMessageBytes keeps messages well within gRPC's default limit of 4 MiB.
const maxMessageBytes = 1 << 20

// A sender packs events into messages of bounded size.
type sender struct {
	stream grpc.ServerStreamingServer[v1.WatchResponse]
	resync bool
	events []*v1.Event
	bytes  int
}

// addRevision splits a revision only if it does not fit a message of its own.
func (s *sender) addRevision(revision uint64, events []*v1.Event) error {
	bytes := 0
	for _, e := range events {
		bytes += proto.Size(e)
	}
	if s.bytes+bytes <= maxMessageBytes {
		s.events, s.bytes = append(s.events, events...), s.bytes+bytes
		return nil
	}
	if len(s.events) > 0 {
		if err := s.flush(revision - 1); err != nil {
			return err
		}
	}
	for _, e := range events {
		if err := s.add(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) add(e *v1.Event) error {
	bytes := proto.Size(e)
	if len(s.events) > 0 && s.bytes+bytes > maxMessageBytes {
		if err := s.flush(0); err != nil {
			return err
		}
	}
	s.events, s.bytes = append(s.events, e), s.bytes+bytes
	return nil
}

// flush sends a message, with the revision to resume from or 0 if more must follow.
func (s *sender) flush(revision uint64) error {
	message := &v1.WatchResponse{Revision: revision, Resync: s.resync, Events: s.events}
	s.resync, s.events, s.bytes = false, nil, 0
	return s.stream.Send(message)
}
