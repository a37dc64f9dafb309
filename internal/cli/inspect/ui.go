package inspect

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/ui"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type uiCommand struct {
	conn *session.Session
	out  *output.Printer

	address string
}

func newUI(conn *session.Session) *cobra.Command {
	c := &uiCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a read-only dashboard on this machine",
		Long: `Serve a read-only dashboard on this machine, and print its URL.

It shows the nodes by zone and rack, the queue, rollouts, drains, violations and
the members. It finds any node, pod or group with its history, and says what would
happen if a zone failed. It runs until stopped.

With TLS it reads the cluster as you, so a writer sees the pods of its own
namespaces. The URL then holds a secret, to keep other users of the machine out.`,
		Example: `  schedctl ui

  # On any free port
  schedctl ui --listen 127.0.0.1:0`,
		Args: flags.NoArguments,
		RunE: c.run,
	}
	cmd.Flags().StringVar(&c.address, "listen", "127.0.0.1:7077", "the loopback `address` to serve on")
	return cmd
}

func (c *uiCommand) run(cmd *cobra.Command, _ []string) error {
	if c.conn.Scope.Namespace != "" {
		return exit.Usagef("the dashboard shows every namespace that you may read; leave out -n, and type .namespace=%s into its selector box", c.conn.Scope.Namespace)
	}
	c.conn.ExtendTimeout(session.PlanningTimeout)
	return exit.UntilStopped(cmd.Context(), c.serve)
}

func (c *uiCommand) serve(ctx context.Context) error {
	listener, err := ui.Listen(c.address)
	if errors.Is(err, ui.ErrAddress) {
		return exit.Usagef("--listen: %v", err).Advise("To see it from elsewhere, forward the port with 'ssh -L'.")
	}
	if err != nil {
		return exit.Failf("%v", err).Advise("Choose another port with --listen; 127.0.0.1:0 takes any that is free.")
	}
	defer listener.Close()

	// A wrong address or role is better told here than in a browser. The read is
	// stale because a cluster without a leader is worth looking at.
	_, err = session.Send(ctx, c.conn, (*client.Client).ListNodes, &v1.ListNodesRequest{PageSize: 1, Stale: true}, locate.None)
	if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) {
		return exit.From(err).Advise("The dashboard reads every node. Use a certificate with the role reader, writer or admin.")
	}
	if err != nil {
		return err
	}

	var options []client.Option
	config := ui.Config{
		Cluster: c.conn.Client(), Root: "/", Levels: usualLevels, Timeout: c.conn.Timeout,
		Connect: func(address string) (*client.Client, error) { return client.New([]string{address}, options...) },
	}
	// Without TLS a secret would protect nothing: whoever reaches this port reaches the cluster's.
	if files := c.conn.TLS(); files.Enabled() {
		holder, err := certs.HolderOf(files.Cert)
		if err != nil {
			return exit.Usagef("%v", err)
		}
		config.Root, config.Namespaces = "/"+rand.Text()+"/", holder.Readable()
		options = append(options, client.WithTLS(client.TLSFiles{Cert: files.Cert, Key: files.Key, CA: files.CA}))
	}
	url := "http://" + listener.Addr().String() + config.Root
	if err := c.out.PrintValue(struct {
		URL string `json:"url" yaml:"url"`
	}{url}, func() { c.out.Linef("%s", url) }); err != nil {
		return err
	}
	if err := c.out.Flush(); err != nil {
		return err
	}
	c.out.Notef("Serving the dashboard until stopped.")
	return c.conn.Failure(ui.Serve(ctx, listener, config), locate.None)
}
