package server

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/listener"
)

const unauthenticated = v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED

// A credential is a certificate that later ones of its name do not overwrite.
type credential struct {
	files TLSFiles
	access.Certificate
}

func (p pki) credential(role access.Role, name string, namespaces ...string) credential {
	p.t.Helper()
	p.dir = p.t.TempDir()
	return credentialIn(p.t, p.issue(role, name, namespaces...))
}

func credentialIn(t testing.TB, files TLSFiles) credential {
	t.Helper()
	holder, err := certs.HolderOf(files.Cert)
	must(t, err)
	return credential{files, holder.Certificate}
}

func (c credential) copyTo(t testing.TB, files TLSFiles) {
	for from, to := range map[string]string{c.files.Cert: files.Cert, c.files.Key: files.Key} {
		text, err := os.ReadFile(from)
		must(t, err)
		must(t, os.WriteFile(to, text, 0o600))
	}
}

// A securedTrio is a cluster with TLS, and an admin of it.
type securedTrio struct {
	*trio
	pki
	ops credential
}

func newSecuredTrio(t *world, config Config) securedTrio {
	c := securedTrio{trio: newTrio(t, config), pki: newPKI(t)}
	c.ops = c.credential(access.Admin, "ops")
	for _, m := range c.members {
		m.config.TLS = c.issue(access.Member, m.config.Name)
	}
	return c
}

func startSecuredTrio(t *world, config Config) securedTrio {
	c := newSecuredTrio(t, config)
	c.start()
	return c
}

func (m *member) tryDeny(by credential, id string) func() error {
	return func() error {
		_, err := v1.NewClusterServiceClient(m.as(by.files)).DenyCertificate(m.t.Context(), &v1.DenyCertificateRequest{CertificateId: id})
		return err
	}
}

func (m *member) tryAllow(by credential, id string) func() error {
	return func() error {
		_, err := v1.NewClusterServiceClient(m.as(by.files)).AllowCertificate(m.t.Context(), &v1.AllowCertificateRequest{CertificateId: id})
		return err
	}
}

// whoAmI asks on a new connection.
func (m *member) whoAmI(c credential) (*v1.WhoAmIResponse, error) {
	conn := m.as(c.files)
	defer conn.Close()
	return v1.NewClusterServiceClient(conn).WhoAmI(m.t.Context(), &v1.WhoAmIRequest{})
}

// awaitDenials waits until the member goes by a list of these, and then tries each.
func (m *member) awaitDenials(want ...credential) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" has the deny list", func() bool {
		list, _ := m.admin().ListDenials(m.t.Context(), &v1.ListDenialsRequest{Stale: true})
		return list != nil && slices.EqualFunc(list.Denials, want, func(d *v1.Denial, c credential) bool { return d.CertificateId == c.ID })
	})
	for _, c := range want {
		m.expectFailure(unauthenticated, c.ID+" is on the cluster's deny list", func() error {
			_, err := m.whoAmI(c)
			return err
		})
	}
}

func TestWhoAmI(t *testing.T) {
	simulate(t, func(t *world) {
		c := newSecuredTrio(t, Config{})
		m := c.members[0]
		m.start() // alone, it never has a leader
		for _, role := range access.Roles() {
			var namespaces []string
			if access.Role(role) == access.Writer {
				namespaces = []string{"builds", "tests"}
			}
			caller := c.credential(access.Role(role), "x:y", namespaces...)
			got, err := m.whoAmI(caller)
			must(t, err)
			want := &v1.WhoAmIResponse{
				Tls: true, Role: role, Name: "x:y", Namespaces: namespaces, CertificateId: caller.ID, ValidUntil: timestamppb.New(caller.Expires),
				AnsweredBy: "a", Address: got.Address,
			}
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			answered(t)(m.whoAmI(caller))
			m.expectLogged(fmt.Sprintf(`msg="a certificate connected" certificate=%s from=%s`, caller.ID, got.Address), caller.ID)
		}
	})
}

func TestWithoutTLSNobodyIsKnownOrDenied(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		got, err := m.whoAmI(credential{})
		if must(t, err); got.Tls || got.Role+got.Name+got.CertificateId != "" || got.ValidUntil != nil || got.Address == "" {
			t.Errorf("got %v", got)
		}
		m.expectFailure(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "does not use TLS", m.tryDeny(credential{}, newPKI(t).credential(access.Admin, "x").ID))
	})
}

func TestADeniedCertificateIsShutOutOfEveryMember(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		_, followers := c.roles()
		m, ctx := followers[0], t.Context()
		lost, reissued := c.credential(access.Admin, "bob"), c.credential(access.Admin, "bob")
		var idle []*grpc.ClientConn
		var watches []grpc.ServerStreamingClient[v1.WatchResponse]
		for _, m := range c.members {
			conn := m.as(lost.files)
			must(t, callEmpty(ctx, conn, v1.ClusterService_Status_FullMethodName))
			watch, err := v1.NewSchedulerServiceClient(m.as(lost.files)).Watch(ctx, &v1.WatchRequest{})
			must(t, err)
			answered(t)(watch.Recv())
			idle, watches = append(idle, conn), append(watches, watch)
		}

		for _, other := range []credential{c.credential(access.Reader, "r"), c.credential(access.Writer, "w", "w"), c.credential(access.Node, "n")} {
			m.expectFailure(denied, "may not call DenyCertificate", m.tryDeny(other, lost.ID))
			m.expectFailure(denied, "may not call AllowCertificate", m.tryAllow(other, lost.ID))
		}
		m.retry(m.tryDeny(c.ops, lost.ID))
		m.place("secret")
		for _, watch := range watches {
			changes, err := watch.Recv()
			for ; err == nil; changes, err = watch.Recv() {
				if len(changes.Events) > 0 {
					t.Errorf("a watch goes on with %v", changes)
				}
			}
		}
		for i, m := range c.members {
			eventually(t, "an idle connection is closed", func() bool { return idle[i].GetState() != connectivity.Ready })
			m.awaitLog("the certificate of admin bob is on the deny list, as " + lost.ID)
			m.awaitDenials(lost)
			answered(t)(m.whoAmI(reissued))
		}
		for _, method := range m.servedMethods() {
			expectReason(t, callEmpty(ctx, m.as(lost.files), method), unauthenticated)
		}

		m.retry(m.tryAllow(c.ops, lost.ID))
		for _, m := range c.members {
			m.awaitDenials()
			answered(t)(m.whoAmI(lost))
			m.expectLogged(`msg="certificate denied" name=`+lost.ID+` cause=requested caller="admin ops"`,
				`msg="certificate allowed" name=`+lost.ID+` cause=requested caller="admin ops"`)
		}
		expectHistory(t, m, &v1.HistoryRequest{},
			"Node n1 created (requested) by member a",
			"Certificate "+lost.ID+" denied (requested) by admin ops",
			"Pod default/secret placed >n1 (requested) by member "+m.config.Name,
			"Certificate "+lost.ID+" allowed (requested) by admin ops")
	})
}

func TestTheDenyListCoversHTTP(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{APIListen: anyPort})
		_, followers := c.roles()
		m, lost := followers[0], c.credential(access.Writer, "ci", "builds")
		var self v1.WhoAmIResponse
		kept := m.overHTTP(lost.files)
		if kept.post(cluster+"WhoAmI", "{}").into(&self); self.CertificateId != lost.ID || self.Name != "ci" {
			t.Errorf("got %v", &self)
		}
		watch := followers[1].overHTTP(lost.files).post(scheduler+"Watch", `{"namespace": "builds"}`)
		watch.into(&v1.WatchResponse{})

		request := fmt.Sprintf(`{"certificateId": %q}`, lost.ID)
		m.overHTTP(c.ops.files).post(cluster+"DenyCertificate", request).into(&v1.DenyCertificateResponse{})
		answered(t)(m.Place(t.Context(), placeIn("builds", "")))
		for line, err := watch.tryNext(); err == nil; line, err = watch.tryNext() {
			if strings.Contains(string(line.Result), "events") {
				t.Errorf("the watch goes on with %s", line.text)
			}
		}
		m.awaitLog("the certificate of writer ci is on the deny list") // of the connection that was kept
		for _, m := range c.members {
			m.awaitDenials(lost)
			for _, method := range slices.DeleteFunc(m.servedMethods(), func(method string) bool { return !isPublic(method) }) {
				m.overHTTP(lost.files).post(method, "{}").expectError(http.StatusUnauthorized, "UNAUTHENTICATED", "is on the cluster's deny list")
			}
		}
		m.overHTTP(c.ops.files).post(cluster+"AllowCertificate", request).into(&v1.AllowCertificateResponse{})
		m.awaitDenials()
		kept.post(cluster+"WhoAmI", "{}").into(&self)
	})
}

func TestDeniedCertificatesLeaveTheirSuccessorsLimitsAlone(t *testing.T) {
	simulate(t, func(t *world) {
		p, limits := newPKI(t), admission.DefaultLimits
		limits[admission.Connections] = 8 // two for each caller
		m := startTuned(t, Config{TLS: p.issue(access.Member, "a")}, tuning{limits: limits})
		lost := p.credential(access.Reader, "r")
		m.retry(m.tryDeny(p.credential(access.Admin, "ops"), lost.ID))
		for range 2 {
			expectReason(t, callEmpty(t.Context(), m.as(lost.files), v1.ClusterService_Status_FullMethodName), unauthenticated)
		}
		answered(t)(m.whoAmI(p.credential(access.Reader, "r")))
	})
}

func TestTheLeaderRefusesWhatALaggingMemberLetsIn(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		leader, followers := c.roles()
		m, lost := followers[0], c.credential(access.Admin, "bob")
		release := m.lockState() // it applies nothing, and goes on forwarding
		leader.retry(leader.tryDeny(c.ops, lost.ID))
		answered(t)(m.whoAmI(lost))
		_, err := v1.NewSchedulerServiceClient(m.as(lost.files)).Place(t.Context(), placeRequest("p"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
		expectReason(t, m.tryAllow(lost, lost.ID)(), v1.ErrorReason_ERROR_REASON_NO_LEADER)
		leader.awaitLog(lost.ID + " on the deny list")
		release()
		m.awaitDenials(lost)
		leader.expectPods()

		t.Log("a member of the last release names no certificate")
		answered(t)(leader.Place(metadata.AppendToOutgoingContext(t.Context(), admission.CallerHeader, "schedd://admin/ann"), placeRequest("p")))
	})
}

func TestCallsThatWereAdmittedBeforeADenialDoNotRunAfterIt(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a")})
		ops, lost := p.credential(access.Admin, "ops"), p.credential(access.Admin, "bob")
		release, results := m.lockState(), make(chan error)
		// Each waits behind the one before: the denial for the state, and the others for the denial.
		start := func(call func() error) {
			go func() { results <- call() }()
			time.Sleep(10 * time.Millisecond) // simulated, so it ends once all else is blocked
		}
		start(m.tryDeny(ops, lost.ID))
		start(func() error {
			_, err := v1.NewSchedulerServiceClient(m.as(lost.files)).Place(t.Context(), placeRequest("p"))
			return err
		})
		start(m.tryDeny(lost, ops.ID))
		release()
		refused := 0
		for range 3 {
			if err := <-results; err != nil && strings.Contains(err.Error(), lost.ID+" on the deny list") {
				refused++
			}
		}
		if refused != 2 {
			t.Errorf("%d calls were refused, want both of bob's", refused)
		}
		m.awaitDenials(lost)
		m.expectPods()
	})
}

func TestTheDenyListLasts(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{TrailingEntries: consensus.MinTrailingEntries})
		leader, followers := c.roles()
		away, lost := followers[0], c.credential(access.Node, "n1")
		away.shutDown()
		leader.retry(leader.tryDeny(c.ops, lost.ID))
		answered(t)(leader.admin().Pause(t.Context(), &v1.PauseRequest{}))
		answered(t)(leader.admin().Resume(t.Context(), &v1.ResumeRequest{}))
		leader.compactAway()

		t.Log("members get it from a snapshot")
		away.start()
		away.awaitDenials(lost)
		joiner := startJoiner("d", leader, Config{TLS: c.issue(access.Member, "d")})
		joiner.awaitDenials(lost)
		joiner.shutDown()
		leader.removeMember("d")

		t.Log("a new leader has it")
		leader.shutDown()
		away.place("p")
		away.awaitDenials(lost)

		t.Log("so has a member that starts with no leader, and one that is recovered")
		followers[1].shutDown()
		away.shutDown()
		away.start()
		away.awaitDenials(lost)
		away.shutDown()
		away.recover()
		away.start()
		away.awaitDenials(lost)
	})
}

func TestARestoreLetsNoCertificateBackIn(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		_, followers := c.roles()
		m, earlier, later := followers[0], c.credential(access.Admin, "ann"), c.credential(access.Admin, "bob")
		m.retry(m.tryDeny(c.ops, earlier.ID))
		backup := m.save()
		m.retry(m.tryDeny(c.ops, later.ID))
		m.retry(m.tryRestore(backup))
		for _, m := range c.members {
			eventually(t, "the backup is restored", func() bool { return m.status(true).Paused })
			m.awaitDenials(earlier, later)
		}

		t.Log("a new cluster gets the backup's list, unless that would shut it out")
		old := c.credential(access.Member, "z")
		m.retry(m.tryDeny(c.ops, old.ID))
		fresh := startAlone(t, Config{Name: "z", TLS: old.files})
		fresh.expectFailure(v1.ErrorReason_ERROR_REASON_IN_USE, "cannot restore the backup, whose deny list", fresh.tryRestore(m.save()))
		fresh.awaitDenials()
		fresh.retry(fresh.tryRestore(backup))
		fresh.awaitDenials(earlier)
	})
}

func TestACertificateInUseCannotBeDenied(t *testing.T) {
	simulate(t, func(t *world) {
		const membership = v1.ErrorReason_ERROR_REASON_MEMBERSHIP
		c := startSecuredTrio(t, Config{})
		leader, followers := c.roles()
		for _, m := range c.members {
			m.expectFailure(v1.ErrorReason_ERROR_REASON_IN_USE, "this call is made with the certificate", m.tryDeny(c.ops, c.ops.ID))
			m.expectFailure(v1.ErrorReason_ERROR_REASON_INVALID, "is not a certificate's id", m.tryDeny(c.ops, c.ops.ID[1:]))
			followers[0].expectFailure(membership, "member "+m.config.Name+" uses the certificate", followers[0].tryDeny(c.ops, credentialIn(t, m.config.TLS).ID))
		}
		down := followers[1]
		stolen := credentialIn(t, down.config.TLS)
		down.shutDown()
		leader.expectFailure(membership, "does not answer, and may use", leader.tryDeny(c.ops, stolen.ID))
		leader.awaitDenials()

		t.Log("once its member is removed, it can be denied, and is then no use to a newcomer")
		leader.removeMember(down.config.Name)
		leader.retry(leader.tryDeny(c.ops, stolen.ID))
		joiner := newJoiner(down.config.Name, leader, Config{TLS: stolen.files})
		joiner.expectRefusal(joiner.config, "is on the cluster's deny list")
	})
}

func TestAMembersOldCertificateCanBeDenied(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		leader, followers := c.roles()
		old := c.credential(access.Member, leader.config.Name)
		credentialIn(t, leader.config.TLS).copyTo(t, old.files)
		old = credentialIn(t, old.files)
		source, err := certs.Open(old.files.paths())
		must(t, err)
		speakRaft := func(m *member) error {
			raw, err := t.machine.Dial(t.Context(), m.Addr())
			must(t, err)
			t.Cleanup(func() { _ = raw.Close() })
			_, err = (&listener.TLS{Source: source}).OpenRaft(t.Context(), raw, m.Addr())
			return err
		}
		must(t, speakRaft(followers[0]))

		// The leader's connections to the others are still those of the old one.
		c.issue(access.Member, leader.config.Name)
		leader.awaitLog("reloaded the TLS files")
		leader.retry(leader.tryDeny(c.ops, old.ID))
		leader.conn = leader.connect()
		for _, m := range followers {
			m.awaitLog("closed a connection")
			if speakRaft(m) == nil {
				t.Errorf("%s speaks Raft with a denied certificate", m.config.Name)
			}
			m.awaitLog("its certificate is on the deny list")
			m.place(m.config.Name)
			m.awaitDenials(old)
		}

		t.Log("the member does not go back to it")
		old.copyTo(t, leader.config.TLS)
		eventually(t, "the alarm is raised", func() bool {
			return slices.ContainsFunc(followers[0].status(false).Alarms, func(a *v1.Alarm) bool { return strings.Contains(a.Message, "goes on with its earlier TLS files") })
		})
		followers[0].place("p")

		t.Log("if it is started with it, it says what is wrong, and a new one brings it back")
		leader.shutDown()
		leader.start()
		leader.awaitLog("is cut off: its certificate, " + old.ID + ", is on the deny list")
		followers[0].place("q")
		if followers[0].report(leader.config.Name).Reachable {
			t.Error("the others call a member whose certificate is denied")
		}
		c.issue(access.Member, leader.config.Name)
		eventually(t, "it is healthy", func() bool {
			report := followers[0].report(leader.config.Name)
			return report.Reachable && report.Problem == ""
		})
	})
}

func TestAMembersCertificateIsAllowedOnlyWhileEveryMemberAnswers(t *testing.T) {
	simulate(t, func(t *world) {
		c := startSecuredTrio(t, Config{})
		leader, followers := c.roles()
		m, away := followers[0], followers[1]
		spare, bob := c.credential(access.Member, leader.config.Name), c.credential(access.Admin, "bob")
		m.retry(m.tryDeny(c.ops, spare.ID))
		m.retry(m.tryDeny(c.ops, bob.ID))
		away.awaitDenials(bob, spare)
		away.shutDown()
		for _, m := range []*member{leader, m} {
			m.expectFailure(v1.ErrorReason_ERROR_REASON_MEMBERSHIP, "member "+away.config.Name+" does not answer", m.tryAllow(c.ops, spare.ID))
		}
		m.expectFailure(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "is not on the deny list", m.tryAllow(c.ops, c.credential(access.Member, "z").ID))
		m.retry(m.tryAllow(c.ops, bob.ID))
		leader.awaitDenials(spare)

		away.start()
		eventually(t, "it is allowed", func() bool { return m.tryAllow(c.ops, spare.ID)() == nil })
		away.awaitDenials()
	})
}

func TestADenyListNeedsTheSecondLevel(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startTuned(t, Config{TLS: p.issue(access.Member, "a")}, tuning{featureLevel: 1})
		m.expectFailure(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "a deny list needs feature level 2",
			m.tryDeny(p.credential(access.Admin, "ops"), p.credential(access.Admin, "bob").ID))
		m.awaitDenials()
	})
}
