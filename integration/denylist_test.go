//go:build unix

package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func expectDenied(err error) error {
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED {
		return fmt.Errorf("want UNAUTHENTICATED, got: %w", err)
	}
	return nil
}

func TestADenialReachesAMemberThatWasDownAndOutlastsKills(t *testing.T) {
	t.Parallel()
	schedctl, cluster := harness.Program(t, "cmd/schedctl"), harness.NewCluster(t, 3)
	cluster.UseTLS()
	lost := cluster.CertificateFor(access.Identity{Role: access.Admin, Name: "bob"})
	asBob := client.WithTLS(client.TLSFiles{Cert: lost})

	// whoami needs no leader, not even a first one, however many members it is given.
	cluster.Members[0].Start()
	if got := cluster.Schedctl(schedctl, "whoami", "--tls-cert", lost).Wait(); !strings.Contains(got, "admin:bob:") {
		t.Errorf("whoami says:\n%s", got)
	}
	for _, m := range cluster.Members[1:] {
		m.Start()
	}
	down := cluster.Others(cluster.Leader())[0]
	down.Kill()

	var denied time.Time
	for _, err := range cluster.Client(asBob).Follow(harness.Context(t), &v1.WatchRequest{}) {
		if err != nil {
			if err := expectDenied(err); err != nil {
				t.Fatal("the watch:", err)
			}
			t.Log("the watch ended", time.Since(denied), "after the command")
		} else if denied.IsZero() {
			status, stderr := cluster.Schedctl(schedctl, "tls", "deny", lost).Exit()
			if denied = time.Now(); status != 0 || !strings.Contains(stderr, "warning: member "+down.Name+" may not have heard of it") {
				t.Fatalf("status %d: %s", status, stderr)
			}
		}
	}

	for _, m := range cluster.Others(down) {
		m.Kill()
	}
	cluster.Start()
	for _, m := range cluster.Members {
		bob := m.Client(asBob)
		harness.Eventually(t, m.Name+" to refuse the certificate", func() error {
			_, err := bob.WhoAmI(harness.Context(t), &v1.WhoAmIRequest{})
			return expectDenied(err)
		})
	}
}

func TestAMemberThatIsKilledAndStartsAloneHasTheDenyList(t *testing.T) {
	t.Parallel()
	schedctl, cluster := harness.Program(t, "cmd/schedctl"), harness.NewCluster(t, 3)
	cluster.UseTLS()
	lost := cluster.CertificateFor(access.Identity{Role: access.Admin, Name: "bob"})
	cluster.Start()
	cluster.Leader()
	// A member that is slow under load is warned of, and nothing is promised of it.
	harness.Eventually(t, "a denial with no warning", func() error {
		if status, stderr := cluster.Schedctl(schedctl, "tls", "deny", lost).Exit(); status != 0 || stderr != "" {
			return fmt.Errorf("status %d: %s", status, stderr)
		}
		return nil
	})
	for _, m := range cluster.Members {
		m.Kill()
	}
	for _, m := range cluster.Members {
		m.Start()
		_, err := m.Client(client.WithTLS(client.TLSFiles{Cert: lost})).WhoAmI(harness.Context(t), &v1.WhoAmIRequest{})
		if err := expectDenied(err); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
		m.Kill()
	}

	for _, m := range cluster.Members[1:] {
		m.Start()
	}
	status, stderr := cluster.Schedctl(schedctl, "tls", "allow", lost).Exit()
	if want := "warning: member " + cluster.Members[0].Name + " may not have heard of it. Until it catches up, it still refuses"; status != 0 || !strings.Contains(stderr, want) {
		t.Errorf("tls allow: status %d: %s", status, stderr)
	}
}
