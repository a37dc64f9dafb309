// Command schedctl is the command line of a schedd cluster.
package main

import (
	"context"
	"os"

	"github.com/schedd-project/schedd/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], cli.ProcessEnv()))
}
