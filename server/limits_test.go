package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
)

const overloaded = v1.ErrorReason_ERROR_REASON_OVERLOADED

// shares is how many callers it takes to use up a resource.
const shares = 4

// allowing changes each caller's share of one resource.
func allowing(r admission.Resource, share int64) tuning {
	limits := admission.DefaultLimits
	limits[r] = shares * share
	return tuning{limits: limits}
}

func openWatch(ctx context.Context, conn *grpc.ClientConn) error {
	watch, err := v1.NewSchedulerServiceClient(conn).Watch(ctx, &v1.WatchRequest{AfterRevision: 1})
	if err == nil {
		_, err = watch.Recv()
	}
	return err
}

func TestCallersShareTheOpenCalls(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startTuned(t, Config{TLS: p.issue(access.Member, "a")}, allowing(admission.OpenCalls, 1))
		m.awaitGauge("open_calls", 0)
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for _, name := range names("reader", shares) {
			files := p.issue(access.Reader, name)
			must(t, openWatch(ctx, m.as(files)))
			// Another connection is still the same caller.
			err := openWatch(ctx, m.as(files))
			if expectReason(t, err, overloaded); !strings.Contains(err.Error(), "this caller is at its limit of 1 open calls") {
				t.Error(err)
			}
		}
		late := m.as(p.issue(access.Reader, "late"))
		expectReason(t, openWatch(ctx, late), overloaded)
		m.place("members-get-through")

		hangUp()
		m.awaitGauge("open_calls", 0)
		must(t, openWatch(t.Context(), late))
	})
}

func TestConnectionsAreLimited(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, allowing(admission.Connections, 1))
		var last *grpc.ClientConn
		for range shares - 1 {
			last = m.connect()
			must(t, openWatch(t.Context(), last))
		}
		if err := openWatch(t.Context(), m.connect()); err == nil {
			t.Fatal("a connection beyond the limit is served")
		}
		m.awaitLog("the member is at its limit of 4 connections")
		must(t, last.Close())
		eventually(t, "there is room again", func() bool { return openWatch(t.Context(), m.connect()) == nil })
	})
}

func TestLimitsCanBeSet(t *testing.T) {
	for _, c := range []struct {
		config Config
		// served is how many watches get through, each on a connection of its own, and of a caller of its own if apart.
		served int
		apart  bool
		want   string
	}{
		{Config{MaxConnections: 16}, 15, true, "the member is at its limit of 16 connections"},
		{Config{MaxCalls: 16}, 16, true, "the member is at its limit of 16 open calls"},
		{Config{MaxWatches: 3}, 3, true, "its limit of 3 watches"},
		{Config{MaxCallerConnections: 2}, 2, false, "this caller is at its limit of 2 connections"},
		{Config{MaxCallerCalls: 3}, 3, false, "this caller is at its limit of 3 open calls"},
	} {
		t.Run(c.want, func(t *testing.T) {
			simulate(t, func(t *world) {
				p := newPKI(t)
				c.config.TLS = p.issue(access.Member, "a")
				m := startAlone(t, c.config)
				for i, name := range names("reader", c.served+1) {
					if !c.apart {
						name = "reader"
					}
					switch err := openWatch(t.Context(), m.as(p.credential(access.Reader, name).files)); {
					case (err == nil) != (i < c.served):
						t.Fatalf("watch %d got %v", i, err)
					case err != nil && !strings.Contains(err.Error(), c.want):
						m.awaitLog(c.want)
					}
				}
			})
		})
	}
}

func TestConnectionsLeaveFilesForTheMember(t *testing.T) {
	config := Config{}.withDefaults()
	for files, want := range map[int]int{0: 32768, 256: 112, 1024: 448, 20_000: 17052, config.filesNeeded(): 32768, 1 << 20: 32768} {
		s := config.socketsWithin(files)
		if spare := s.files - s.connections - 2*s.handshakes; s.connections != want || spare < min(ownFiles, files/2) {
			t.Errorf("%d files give %+v", files, s)
		}
	}
	simulate(t, func(t *world) {
		t.machine.OpenFiles = 32
		m := startAlone(t, Config{})
		m.awaitLog("connections=14 files=32 needed=41472")
		for range 13 {
			must(t, openWatch(t.Context(), m.connect()))
		}
		if err := openWatch(t.Context(), m.connect()); err == nil {
			t.Fatal("a connection beyond the limit is served")
		}
	})
}

func TestARequestOfTooManyPartsIsNotDecoded(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		// One pod, whose spec has empty conflicts.
		nest := func(field protowire.Number, inside []byte) []byte {
			return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), inside)
		}
		request := &v1.PlaceRequest{}
		request.ProtoReflect().SetUnknown(nest(2, nest(3, bytes.Repeat(nest(8, nil), 1_000_000))))
		_, err := m.Place(t.Context(), request)
		if expectReason(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE); !strings.Contains(err.Error(), "1000002 objects") {
			t.Error(err)
		}
		request.ProtoReflect().SetUnknown(nest(2, []byte{0xff}))
		_, err = m.Place(t.Context(), request)
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_INVALID)
		m.awaitGauge("held_bytes", 0)
	})
}

func bulkyPod(name string) *v1.Pod {
	return &v1.Pod{Name: name, Spec: &v1.PodSpec{Annotations: map[string]string{"bulk": strings.Repeat("x", 200<<10)}}}
}

func TestUnreadAnswersCountAgainstTheirCaller(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, allowing(admission.BufferedBytes, 1<<20))
		m.retry(func() error {
			_, err := m.Place(t.Context(), &v1.PlaceRequest{Pods: []*v1.Pod{bulkyPod("p")}})
			return err
		})
		deaf := m.connect(grpc.WithStaticStreamWindowSize(admission.RequestWindow))
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		get := &v1.GetPodRequest{Name: "p", Stale: true}
		for range 50 {
			stream, err := deaf.NewStream(ctx, &grpc.StreamDesc{}, v1.SchedulerService_GetPod_FullMethodName)
			must(t, err)
			must(t, stream.SendMsg(get))
			_, _ = stream.Header() // the call has been answered or refused
		}
		_, err := v1.NewSchedulerServiceClient(deaf).GetPod(ctx, get)
		expectReason(t, err, overloaded)
		if held := m.gauge("held_bytes"); held > 3<<19 {
			t.Errorf("%d bytes are held", held)
		}
		_, err = m.GetPod(ctx, get)
		must(t, err)

		hangUp()
		m.awaitGauge("held_bytes", 0)
		_, err = v1.NewSchedulerServiceClient(deaf).GetPod(t.Context(), get)
		must(t, err)
	})
}

// Together they are twice what would end the connection.
func TestABurstOfLargeRequestsTakesTurns(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, allowing(admission.BufferedBytes, 8<<20))
		request := &v1.GetPodRequest{Name: strings.Repeat("x", 1<<20), Stale: true}
		var calls errgroup.Group
		for range 32 {
			calls.Go(func() error {
				_, err := m.GetPod(t.Context(), request)
				if reason := reasonOf(err); reason != v1.ErrorReason_ERROR_REASON_INVALID && reason != overloaded {
					return err
				}
				return nil
			})
		}
		must(t, calls.Wait())
		m.awaitGauge("held_bytes", 0)
	})
}

func TestARequestThatOutgrowsTheLimitEndsItsConnection(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, allowing(admission.BufferedBytes, 1<<20))
		conn, err := t.machine.Dial(t.Context(), m.Addr())
		must(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, http2.ClientPreface)
		must(t, err)
		frames := http2.NewFramer(conn, conn)
		must(t, frames.WriteSettings())
		var headers bytes.Buffer
		encoder := hpack.NewEncoder(&headers)
		for _, h := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":authority", m.Addr()}, {":path", v1.SchedulerService_Place_FullMethodName}, {"content-type", "application/grpc"},
		} {
			must(t, encoder.WriteField(hpack.HeaderField{Name: h[0], Value: h[1]}))
		}
		must(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: headers.Bytes(), EndHeaders: true}))
		must(t, frames.WriteData(1, false, binary.BigEndian.AppendUint32([]byte{0}, 8<<20)))
		for granted := false; !granted; {
			frame, err := frames.ReadFrame()
			must(t, err)
			granted = frame.Header().Type == http2.FrameWindowUpdate && frame.Header().StreamID == 1
		}
		send := func(bytes int) {
			for range bytes >> 14 {
				_ = frames.WriteData(1, false, make([]byte, 1<<14)) // fails once the member hangs up
			}
		}

		send(1 << 20)
		eventually(t, "the bytes count", func() bool { return m.gauge("held_bytes") >= 1<<20 })
		m.place("p")
		send(2 << 20)
		m.awaitGauge("connections", 1)
		m.awaitGauge("held_bytes", 0)
	})
}
