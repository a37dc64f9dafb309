package main

import (
	"fmt"
	"io"

	"github.com/schedd-project/schedd/server"
)

const recoverUsage = `Usage: schedd recover --data-dir DIR

Make one stopped member a cluster of its own, after most members are lost for good.
Acknowledged writes that never reached it are lost, and this cannot be undone.
While a majority is left, use 'schedctl cluster remove' and --join instead.

  1. Choose the survivor with the highest REVISION in 'schedctl cluster status'.
  2. Stop it and all the others.
  3. Run this on that member only, as the user that owns DIR. It says what to do next.

DIR may also be given as SCHEDD_DATA_DIR. The member's other flags are ignored.
`

const afterRecovery = `Member %s is now the only member of a new cluster, %s, which is paused.
It has everything up to revision %d, and goes on from revision %d.
Writes that never reached this member are lost.

Next:
  1. Start it as before.
  2. Start the other members with --join and empty data directories.
  3. Compare the pods with what really runs, and run 'schedctl cluster resume'.
`

func recoverMember(config server.Config, stdout io.Writer) error {
	r, err := server.Recover(config)
	if err == nil {
		_, err = fmt.Fprintf(stdout, afterRecovery, r.Name, r.ClusterID, r.KeptRevision, r.Revision)
	}
	return err
}
