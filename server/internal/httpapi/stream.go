package httpapi

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/httperror"
	"github.com/schedd-project/schedd/server/internal/watch"
)

const endLine = `{"end":{}}` + "\n"

// A stream is an exchange as the handler of a streaming call sees it.
type stream struct {
	*exchange
	desc grpc.StreamDesc
	call *admission.Call
	// begun says that the status has gone out, so that an error can only be a line.
	begun  bool
	resync bool
	// only is the answer to a stream of requests.
	only proto.Message
}

func (s *stream) Context() context.Context { return s.call }

func (s *stream) RecvMsg(request any) error {
	read := s.body.all
	if s.desc.ClientStreams {
		read = s.body.next
	}
	return s.body.receive(s.call, request.(proto.Message), read)
}

func (s *stream) SendMsg(response any) error {
	message := response.(proto.Message)
	if err := s.call.CheckAnswer(message); err != nil {
		return err
	}
	if !s.desc.ServerStreams {
		s.only = message
		return nil
	}
	line, err := encode(`{"result":`, message, `}`)
	if err != nil {
		return err
	}
	return s.writeLine(line)
}

func (s *stream) writeLine(line []byte) error {
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", linesType)
	}
	return s.write(line)
}

func (s *stream) SetHeader(headers metadata.MD) error {
	for name, values := range headers {
		for _, value := range values {
			s.w.Header().Add(name, value)
		}
	}
	return nil
}

// SendHeader leaves the headers to go with the first line, so that an error until then has its status.
func (s *stream) SendHeader(headers metadata.MD) error { return s.SetHeader(headers) }

// SetTrailer keeps the one trailer that matters for the error, since few clients can read HTTP's.
func (s *stream) SetTrailer(trailers metadata.MD) {
	s.resync = s.resync || trailers.Get(watch.ResyncTrailer) != nil
}

// finish takes the result of the handler, and returns an error if nothing has been sent.
func (s *stream) finish(err error) error {
	last := []byte(endLine)
	switch {
	case err != nil:
		failure := httperror.From(err)
		if failure.Resync = s.resync; !s.begun {
			return failure
		}
		last = failure.Line()
	case !s.desc.ServerStreams:
		return s.answer(s.only)
	}
	_ = s.writeLine(last) // there is nobody left to tell
	return nil
}
