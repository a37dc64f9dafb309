package main

import (
	"fmt"
	"io"

	"github.com/schedd-project/schedd/server"
)

const afterRecovery = `Member %s is now the only member of a new cluster, %s, which is paused.
It has everything up to revision %d, and goes on from revision %d.
Writes that never reached this member are lost.

Next:
  1. Start it as before.
  2. Start the other members with --join and empty data directories.
  3. Compare the pods with what really runs, and run 'schedctl cluster resume'.
`

func recoverMember(config server.Config, stdout io.Writer) error {
	r, err := server.Recover(config.DataDir, config.Logger)
	if err == nil {
		_, err = fmt.Fprintf(stdout, afterRecovery, r.Name, r.ClusterID, r.Kept, r.Revision)
	}
	return err
}
