package admin

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// applyWait is how long the members get to store a change of the list before the user is warned of them.
const applyWait = 2 * time.Second

func newTLSDeny(conn *session.Session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deny FILE|ID",
		Short: "Shut one certificate out of the cluster",
		Long: `Shut one certificate out of every member, and close its connections. Others of
the same name go on working.

Give its file, or its id: 'schedctl tls issue' and 'schedctl whoami' print that,
and members log it as "a certificate connected". It cannot be the certificate
that you call with, or one that a member uses.`,
		Example: `  schedctl tls deny pki/ci.crt
  schedctl tls deny admin:bob:2027-01-31:5f0c1d9e7a3b4c6d8e2f1a0b9c8d7e6f`,
	}
	return onCertificate(cmd, func(ctx context.Context, id string, write flags.Write) error {
		request := &v1.DenyCertificateRequest{CertificateId: id, DryRun: write.DryRun, RequestId: write.ID(0)}
		r, err := session.Send(ctx, conn, (*client.Client).DenyCertificate, request, locate.None)
		if err != nil {
			return err
		}
		if !write.DryRun {
			defer warnOfLaggards(ctx, conn, r.Revision, "the certificate can still read what that member has")
		}
		return conn.Out.Print(r, func() {
			if r.Existed {
				conn.Out.Linef("certificate %s was denied already, by %s at %s", id, r.Denial.GetCaller(), formatTime(r.Denial.GetTime().AsTime()))
			} else {
				conn.Out.Linef("certificate %s denied%s", id, dryRunSuffix(write))
			}
		})
	})
}

func newTLSAllow(conn *session.Session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow FILE|ID",
		Short: "Take a certificate off the deny list",
		Long: `Take a certificate off the deny list, so that it works again until it expires.
For a member's certificate, every member must answer.`,
		Example: "  schedctl tls allow pki/ci.crt",
	}
	return onCertificate(cmd, func(ctx context.Context, id string, write flags.Write) error {
		request := &v1.AllowCertificateRequest{CertificateId: id, DryRun: write.DryRun, RequestId: write.ID(0)}
		r, err := session.Send(ctx, conn, (*client.Client).AllowCertificate, request, locate.None)
		if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) {
			return exit.From(err).Advise("'schedctl tls denied' shows those that are.")
		} else if err != nil {
			return err
		}
		if !write.DryRun {
			defer warnOfLaggards(ctx, conn, r.Revision, "it still refuses the certificate")
		}
		return conn.Out.Print(r, func() { conn.Out.Linef("certificate %s allowed%s", id, dryRunSuffix(write)) })
	})
}

func newTLSDenied(conn *session.Session) *cobra.Command {
	var stale bool
	cmd := &cobra.Command{
		Use:   "denied",
		Short: "Show the deny list",
		Long: `Show the deny list: each certificate, and who denied it when.

One that has expired stays until the list needs its room.`,
		Example: `  schedctl tls denied

  # The list that one member goes by
  schedctl -s 10.0.0.2:7070 tls denied --stale`,
		Args: flags.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := session.Send(cmd.Context(), conn, (*client.Client).ListDenials, &v1.ListDenialsRequest{Stale: stale}, locate.None)
			if err != nil {
				return err
			}
			return conn.Out.Print(r, func() { printDenials(conn.Out, r.Denials) })
		},
	}
	flags.AddStale(cmd, &stale)
	return cmd
}

func printDenials(out *output.Printer, list denylist.List) {
	if len(list) == 0 {
		out.Notef("No certificate is denied.")
		return
	}
	t := output.NewTable("CERTIFICATE", "STATUS", "DENIED", "BY")
	for _, d := range list {
		status := "Denied"
		if denylist.Expired(d, time.Now()) {
			status = "Expired"
		}
		t.Add(d.CertificateId, status, formatTime(d.Time.AsTime()), d.Caller)
	}
	out.PrintTable(t)
}

// onCertificate completes a command that changes the list for the one certificate that it is given.
func onCertificate(cmd *cobra.Command, change func(ctx context.Context, id string, write flags.Write) error) *cobra.Command {
	var write flags.Write
	write.AddTo(cmd)
	cmd.ValidArgsFunction = flags.FileNames
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return exit.Usagef("give the file or the id of one certificate").WithHelp(cmd)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := certificateID(args[0])
		if err != nil {
			return err
		}
		return change(cmd.Context(), id, write)
	}
	return cmd
}

// certificateID returns the id that an argument is, or else that of the file that it names.
func certificateID(arg string) (string, error) {
	_, notID := access.ParseCertificateID(arg)
	if notID == nil {
		return arg, nil
	}
	holder, err := certs.HolderOf(arg)
	if errors.Is(err, fs.ErrNotExist) {
		return "", exit.Usagef("there is no such file, and %v", notID).Advise(`Members log the id of each certificate in use, as "a certificate connected".`)
	} else if err != nil {
		return "", exit.Usagef("%v", err)
	}
	return holder.Certificate.ID, nil
}

func dryRunSuffix(write flags.Write) string {
	if write.DryRun {
		return " (dry run)"
	}
	return ""
}

// warnOfLaggards names the members that have not stored the change of the list at a revision, and says what follows from that.
func warnOfLaggards(ctx context.Context, conn *session.Session, revision uint64, meanwhile string) {
	for deadline := time.Now().Add(applyWait); ; {
		status, err := session.Send(ctx, conn, (*client.Client).Status, &v1.StatusRequest{}, locate.None)
		if err != nil {
			conn.Out.Notef("warning: cannot tell whether every member has heard of it: %v", err)
			return
		}
		behind := slices.DeleteFunc(status.Members, func(m *v1.Member) bool { return m.Revision >= revision })
		if slices.ContainsFunc(behind, (*v1.Member).GetReachable) && time.Now().Before(deadline) && wait.Sleep(ctx, leaderPoll) {
			continue
		}
		for _, m := range behind {
			conn.Out.Notef("warning: member %s may not have heard of it. Until it catches up, %s", m.Name, meanwhile)
		}
		return
	}
}
