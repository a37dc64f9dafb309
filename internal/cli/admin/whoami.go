package admin

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func newWhoAmI(conn *session.Session) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Show whom the cluster takes you for",
		Long: `Show whom the cluster takes you for: the role, name and namespaces of your
certificate, its id, and when it expires.

A member answers, so this also shows that the certificate is accepted. It works
for every role, and without a leader.`,
		Example: `  schedctl whoami
  schedctl --tls-cert pki/ci.crt whoami -o json`,
		Args: flags.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := session.Send(cmd.Context(), conn, (*client.Client).WhoAmI, &v1.WhoAmIRequest{}, locate.None)
			if err != nil {
				return err
			}
			return conn.Out.Print(r, func() { printCaller(conn.Out, r) })
		},
	}
}

func printCaller(out *output.Printer, r *v1.WhoAmIResponse) {
	if !r.Tls {
		out.Linef("Member %s does not use TLS, so callers have no role or name, and anyone who reaches it may do anything.", r.AnsweredBy)
		out.Linef("History names you by your address, which for this call was %s.", r.Address)
		return
	}
	out.Linef("Role:         %s", r.Role)
	out.Linef("Name:         %s", r.Name)
	if len(r.Namespaces) > 0 {
		out.Linef("Namespaces:   %s", strings.Join(r.Namespaces, ", "))
	}
	out.Linef("Certificate:  %s", r.CertificateId)
	out.Linef("Valid until:  %s", formatTime(r.ValidUntil.AsTime()))
	out.Linef("Answered by:  member %s", r.AnsweredBy)
}
