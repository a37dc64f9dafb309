package placement

import (
	"fmt"
	"strings"
	"testing"
)

func TestARevisionThatCouldNotBeLoadedIsNeverProposed(t *testing.T) {
	for want, spoil := range map[string]func(*Tx, *Group, Pod){
		"without its group or profile": func(tx *Tx, _ *Group, p Pod) {
			p.Name, p.Group = "stray", "unknown"
			tx.PutPod(p)
		},
		"before its pods":     func(tx *Tx, g *Group, _ Pod) { tx.DeleteGroup(g) },
		"from under its pods": func(tx *Tx, _ *Group, p Pod) { tx.DeleteNode(tx.State.Node(p.Node)) },
	} {
		t.Run(want, func(t *testing.T) {
			c := newCluster(t, "a")
			g := c.putGroup("name: web, replicas: 1", "")
			member := c.NewPod(g, g.FirstName())
			p := c.put(&member, "a")
			c.commit()
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s", got)
				}
				c.tx.Rollback()
			}()
			spoil(c.tx, g, *p)
			c.tx.Seal()
		})
	}
}
