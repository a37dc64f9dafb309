package cli

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/ui"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) uiCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a read-only dashboard on this machine",
		Long: `Serve a read-only dashboard on this machine, and print its URL.

It shows the nodes by zone and rack, pending pods, violations and the members,
and what would happen if a zone failed. It runs until stopped.

With TLS it reads the cluster as you, which takes the role reader or admin. The
URL then holds a secret, so that other users of the machine cannot do the same.`,
		Example: `  schedctl ui

  # On any free port
  schedctl ui --listen 127.0.0.1:0`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.namespace != "" {
				return usagef("the dashboard shows every namespace; leave out -n, and type .namespace=%s into its selector box", a.namespace)
			}
			a.allowForPlanning(cmd)
			return untilStopped(cmd.Context(), func(ctx context.Context) error { return a.serveDashboard(ctx, address) })
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:7077", "the loopback `address` to serve on")
	return cmd
}

func (a *app) serveDashboard(ctx context.Context, address string) error {
	listener, err := ui.Listen(address)
	if errors.Is(err, ui.ErrAddress) {
		return usagef("--listen: %v", err).advise("To see it from elsewhere, forward the port with 'ssh -L'.")
	}
	if err != nil {
		return failf(exitFailed, "%v", err).advise("Choose another port with --listen; 127.0.0.1:0 takes any that is free.")
	}
	defer listener.Close()

	tls, err := a.tlsOptions()
	if err != nil {
		return err
	}
	// A wrong address or role is better told here than in a browser. The read is
	// stale because a cluster without a leader is worth looking at.
	_, err = send(ctx, a, (*client.Client).ListPods, &v1.ListPodsRequest{AllNamespaces: true, PageSize: 1, Stale: true}, unlocated)
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) {
		return asFailure(err).advise("The dashboard reads the whole cluster. Use a certificate with the role reader or admin.")
	}
	if err != nil {
		return err
	}

	config := ui.Config{Cluster: a.client, Root: "/", Levels: usualLevels, Timeout: a.timeout}
	// Without TLS there is nothing to keep: whoever reaches this port reaches the cluster's.
	if len(tls) > 0 {
		config.Root = "/" + rand.Text() + "/"
	}
	url := "http://" + listener.Addr().String() + config.Root
	if err := a.printLocal(struct {
		URL string `json:"url" yaml:"url"`
	}{url}, func() { a.linef("%s", url) }); err != nil {
		return err
	}
	if err := a.stdout.Flush(); err != nil {
		return err
	}
	a.notef("Serving the dashboard until stopped.")
	return a.callFailure(ui.Serve(ctx, listener, config), unlocated)
}
