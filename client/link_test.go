package client_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// gRPC's own pauses grow to two minutes. The clock here is a fake one.
func TestKeepsDialingAMemberThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int64
		c, err := client.New([]string{"127.0.0.1:7070"}, client.WithDialOptions(grpc.WithContextDialer(
			func(context.Context, string) (net.Conn, error) {
				dials.Add(1)
				return nil, errors.New("connection refused")
			})))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if _, err := c.GetPod(ctx, &v1.GetPodRequest{}); !errors.Is(err, client.ErrUnreachable) {
			t.Errorf("got %v", err)
		}
		if n := dials.Load(); n < 500 || n > 700 {
			t.Errorf("%d dials in ten minutes, want about one a second", n)
		}
	})
}

// A process reads HTTPS_PROXY once, so the test runs itself again as the caller.
func TestIgnoresHTTPSProxy(t *testing.T) {
	if address := os.Getenv("CLIENT_TEST_MEMBER"); address != "" {
		c, err := client.New([]string{address}, client.WithConnectTimeout(30*time.Second))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if _, err := c.GetPod(t.Context(), &v1.GetPodRequest{}); err != nil {
			t.Fatal(err)
		}
		return
	}
	// The second fake is no proxy, so nothing gets through it.
	member, proxy := startFake(t, answers(nil)), startFake(t, answers(nil))
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	// Go never uses a proxy for 127.0.0.1, or for localhost in small letters.
	cmd.Env = []string{
		"HTTPS_PROXY=http://" + proxy.address,
		"CLIENT_TEST_MEMBER=" + strings.Replace(member.address, "127.0.0.1", "LOCALHOST", 1),
	}
	if out, err := cmd.CombinedOutput(); err != nil || member.calls() != 1 {
		t.Errorf("the member got %d calls: %v\n%s", member.calls(), err, out)
	}
}
