package client_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

func TestFollowOutlivesItsCertificate(t *testing.T) {
	testrun.SkipIfShort(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	authority, err := certs.Init(dir, time.Now().Add(48*time.Hour))
	check(err)
	issue := func(role access.Role, life time.Duration, hosts ...string) certs.Files {
		files, err := authority.Issue(certs.Order{
			Identity: access.Identity{Role: role, Name: string(role)}, Hosts: hosts, Until: time.Now().Add(life), Dir: dir, Replace: true,
		})
		check(err)
		return files
	}
	member, err := server.Start(ctx, server.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", TLS: server.TLSFiles{Cert: issue(access.Member, time.Hour, "127.0.0.1").Cert},
		Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	defer member.Close()
	connect := func(option client.Option) *client.Client {
		c, err := client.New([]string{member.Addr()}, option)
		check(err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	t.Setenv(certs.CertVariable, issue(access.Admin, time.Hour).Cert)
	admin := connect(client.WithTLSFromEnv())
	addNode := func(name string) {
		_, err := admin.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: name}}})
		check(err)
	}
	addNode("before")

	reader := connect(client.WithTLS(client.TLSFiles{Cert: issue(access.Reader, time.Hour).Cert}))
	issue(access.Reader, 5*time.Second) // for its first connection
	for changes, err := range reader.Follow(ctx, &v1.WatchRequest{}) {
		check(err)
		if !changes.Resync {
			if name := changes.Events[0].GetNode().GetName(); name != "after" {
				t.Errorf("got node %q", name)
			}
			break
		}
		_, err = reader.Place(ctx, &v1.PlaceRequest{})
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Reason != v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED {
			t.Errorf("a reader's Place: %v", err)
		}
		for err = nil; err == nil; time.Sleep(50 * time.Millisecond) {
			_, err = reader.Status(ctx, &v1.StatusRequest{})
		}
		if !errors.Is(err, client.ErrHandshake) || !strings.Contains(err.Error(), "reader.crt expired at") || ctx.Err() != nil {
			t.Fatalf("with an expired certificate: %v", err)
		}
		addNode("after")
		issue(access.Reader, time.Hour)
	}

	if _, err := client.New([]string{member.Addr()}, client.WithTLS(client.TLSFiles{})); err == nil {
		t.Error("TLS with no files is taken for plain text")
	}
}

func TestARefusalIsForgottenOnceTheMemberIsDown(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	authority, err := certs.Init(dir, time.Now().Add(48*time.Hour))
	check(err)
	files, err := authority.Issue(certs.Order{Identity: access.Identity{Role: access.Admin, Name: "alice"}, Until: time.Now().Add(time.Hour), Dir: dir})
	check(err)
	plain, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer plain.Close()
	c, err := client.New([]string{plain.Addr()}, client.WithTLS(client.TLSFiles{Cert: files.Cert}))
	check(err)
	defer c.Close()
	awaitUnreachable := func(handshake bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			_, err := c.Status(ctx, &v1.StatusRequest{})
			cancel()
			if errors.Is(err, client.ErrUnreachable) && errors.Is(err, client.ErrHandshake) == handshake {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("got %v; want ErrUnreachable, and ErrHandshake to be %v", err, handshake)
			}
		}
	}
	awaitUnreachable(true)
	check(plain.Close())
	awaitUnreachable(false)
}
