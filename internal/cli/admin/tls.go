package admin

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/duration"
)

const (
	defaultAuthorityDir = "pki"

	// maxValidDays keeps a validity within a time.Duration.
	maxValidDays = 36500
)

// madeFiles is the result of a tls command. Its paths are named as the flags
// --tls-cert, --tls-key and --tls-ca are.
type madeFiles struct {
	Cert       string `json:"cert" yaml:"cert"`
	Key        string `json:"key" yaml:"key"`
	CA         string `json:"ca" yaml:"ca"`
	ValidUntil string `json:"validUntil" yaml:"validUntil"`
	// CertificateID is empty for an authority. Replaced is the id of the certificate that was overwritten, if any.
	CertificateID string `json:"certificateId,omitempty" yaml:"certificateId,omitempty"`
	Replaced      string `json:"replaced,omitempty" yaml:"replaced,omitempty"`
}

func newTLS(conn *session.Session) *cobra.Command {
	cmd := flags.CommandGroup("tls", "Make an authority and certificates with roles, and shut one out")
	cmd.Example = `  schedctl tls init
  schedctl tls issue member a --host a.example.com
  schedctl tls issue admin alice
  schedctl tls deny pki/bob.crt`
	cmd.AddCommand(newTLSInit(conn.Out), newTLSIssue(conn.Out), newTLSDeny(conn), newTLSAllow(conn), newTLSDenied(conn))
	return cmd
}

type tlsInitCommand struct {
	out *output.Printer

	dir, validFor string
}

func newTLSInit(out *output.Printer) *cobra.Command {
	c := &tlsInitCommand{out: out}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a certificate authority for one cluster",
		Long: `Make a certificate authority for one cluster: ca.crt and ca.key.

Every member and client needs ca.crt. Whoever has ca.key can give themselves any
role, and only 'schedctl tls issue' needs it. Nothing is ever overwritten.`,
		Example: "  schedctl tls init --dir pki",
		Args:    flags.NoArguments,
		RunE:    c.run,
	}
	cmd.Flags().StringVar(&c.dir, "dir", defaultAuthorityDir, "the `directory` for its files; created if need be (default "+defaultAuthorityDir+")")
	cmd.Flags().StringVar(&c.validFor, "valid-for", "3650d", "its `lifetime`, such as 365d")
	flags.RefuseBlank(cmd.Flags(), "dir")
	return cmd
}

func (c *tlsInitCommand) run(*cobra.Command, []string) error {
	validity, err := parseValidity(c.validFor)
	if err != nil {
		return err
	}
	authority, err := certs.Init(c.dir, time.Now().Add(validity))
	if errors.Is(err, fs.ErrExist) {
		return exit.Failf("%v", err).Advise("To make another authority, give another --dir.")
	} else if err != nil {
		return err
	}
	ca := filepath.Join(c.dir, certs.CAFile)
	made := madeFiles{Cert: ca, Key: filepath.Join(c.dir, certs.CAKeyFile), CA: ca, ValidUntil: formatTime(authority.Expires())}
	err = c.out.PrintValue(made, func() { c.out.Linef("authority created: %s, valid until %s", made.Cert, made.ValidUntil) })
	c.out.Notef("Keep %s secret, and off the members.", made.Key)
	return err
}

type tlsIssueCommand struct {
	out *output.Printer

	dir, outDir, validFor string
	hosts, namespaces     []string
	replace               bool
}

func newTLSIssue(out *output.Printer) *cobra.Command {
	c := &tlsIssueCommand{out: out}
	cmd := &cobra.Command{
		Use:   "issue ROLE NAME",
		Short: "Make a key and a certificate with a role",
		Long: `Make a key and a certificate with a role: NAME.key and NAME.crt.

  member  a schedd, at the addresses given with --host; may do anything
  admin   may change anything, and run the cluster
  reader  may read everything, and change nothing
  writer  may read and change the pods and groups of its --namespaces
  node    may register the node NAME, keep it live, and read its pods

Give NAME.crt to schedd or schedctl with --tls-cert. They find NAME.key and ca.crt
beside it, and a running one takes up new files by itself. Keep the id that is
printed: with it, 'schedctl tls deny' can shut out a certificate that is lost.

No file is overwritten without --replace, and an authority or a certificate of
another role never is. A member with --name takes only a certificate of that name.`,
		Example: `  # With a directory to copy to each machine
  schedctl tls issue member a --host a.example.com,10.0.0.1 --out a
  schedctl tls issue node n1 --out n1

  # A writer, and its renewal
  schedctl tls issue writer ci --namespaces builds,tests --valid-for 30d
  schedctl tls issue writer ci --namespaces builds,tests --valid-for 30d --replace`,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return access.Roles(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: c.run,
	}
	cmd.Flags().StringArrayVar(&c.hosts, "host", nil, "for a member, the `names` and IP addresses by which it is reached, comma-separated")
	cmd.Flags().StringArrayVar(&c.namespaces, "namespaces", nil, "for a writer, its `namespaces`, comma-separated")
	cmd.Flags().StringVar(&c.validFor, "valid-for", "365d", "its `lifetime`, such as 90d or 12h")
	cmd.Flags().StringVar(&c.dir, "dir", defaultAuthorityDir, "the `directory` of the authority (default "+defaultAuthorityDir+")")
	cmd.Flags().StringVar(&c.outDir, "out", "", "the `directory` for the new files and a copy of ca.crt (default: --dir)")
	cmd.Flags().BoolVar(&c.replace, "replace", false, "overwrite the files of that role and name; the old certificate stays valid")
	flags.RefuseBlank(cmd.Flags(), "dir", "out")
	return cmd
}

func (c *tlsIssueCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return exit.Usagef("give a role and a name; the roles are %s", strings.Join(access.Roles(), ", ")).WithHelp(cmd)
	}
	if c.out.Scope.Namespace != "" {
		return exit.Usagef("give a writer's namespaces with --namespaces, not --namespace")
	}
	id := access.Identity{Role: access.Role(args[0]), Name: args[1], Namespaces: object.Distinct(flags.SplitCommas(c.namespaces))}
	validity, err := parseValidity(c.validFor)
	if err != nil {
		return err
	}
	wanted := certs.Order{Identity: id, Hosts: flags.SplitCommas(c.hosts), Until: time.Now().Add(validity), Dir: cmp.Or(c.outDir, c.dir), Replace: c.replace}
	if err := wanted.Validate(); err != nil {
		return exit.Usagef("%v", err).WithHelp(cmd)
	}
	authority, err := certs.OpenAuthority(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return exit.Usagef("there is no authority in %s: %v", c.dir, err).Advise("Make one with 'schedctl tls init', or say where it is with --dir.")
	} else if err != nil {
		return err
	}
	replaced, err := checkRenewal(filepath.Join(wanted.Dir, id.Name), id.Role)
	if err != nil {
		return err
	}
	files, err := authority.Issue(wanted)
	if errors.Is(err, fs.ErrExist) {
		return exit.Failf("%v", err).Advise("To renew it, add --replace.")
	} else if err != nil {
		return err
	}
	issued, err := certs.HolderOf(files.Cert)
	if err != nil {
		return err
	}
	made := madeFiles{
		Cert: files.Cert, Key: files.Key, CA: files.CA, ValidUntil: formatTime(wanted.Until), CertificateID: issued.Certificate.ID, Replaced: replaced.ID,
	}
	return c.out.PrintValue(made, func() {
		c.out.Linef("%v issued: %s and %s, valid until %s", id, made.Cert, made.Key, made.ValidUntil)
		c.out.Linef("Its id is %s", made.CertificateID)
		if replaced.Expires.After(time.Now()) {
			c.out.Linef("The one that it replaces has not expired. To shut that out: schedctl tls deny %s", replaced.ID)
		}
	})
}

// checkRenewal keeps --replace, and the advice to add it, from a key that is not an
// earlier one of this role. A machine's member, node and web server are likely to share
// its name, and so a file's. It returns the earlier certificate, if there is one.
func checkRenewal(stem string, role access.Role) (earlier access.Certificate, err error) {
	const advice = "Give another directory with --out, or delete %s.crt and %[1]s.key first."
	holder, err := certs.HolderOf(stem + ".crt")
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		if _, err := os.Lstat(stem + ".key"); err == nil {
			return earlier, exit.Failf("%s.key has no certificate beside it, so it may be another program's", stem).Advise(advice, stem)
		}
	case errors.Is(err, fs.ErrPermission):
		return earlier, err
	case err != nil:
		return earlier, exit.Failf("%s.crt is in the way, and cannot be read as a certificate of schedd's", stem).Advise(advice, stem)
	case holder.Role != role:
		return earlier, exit.Failf("%s.crt is the certificate of %v, and a renewal keeps the role", stem, holder).Advise(advice, stem)
	}
	return holder.Certificate, nil
}

func parseValidity(text string) (time.Duration, error) {
	validity, err := duration.Parse(text)
	if err != nil || validity < time.Second || validity > maxValidDays*duration.Day {
		return 0, exit.Usagef("--valid-for %q: want a time from 1s to %dd, such as 90d or 12h", text, maxValidDays)
	}
	return validity, nil
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
