package disrupt

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/testing/fixture"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The gate is of use only while nothing goes round it.
func TestOnlyTheGateChangesPods(t *testing.T) {
	var callers []string
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if use, ok := node.(*ast.SelectorExpr); ok && (use.Sel.Name == "PutPod" || use.Sel.Name == "DeletePod") {
				callers = append(callers, filepath.ToSlash(path))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	// The searches undo all that they try, which their own tests check.
	want := []string{
		"../disrupt/gate.go", "../disrupt/tasks.go", "../search/gang.go", "../search/gangvictims.go", "../search/hold.go",
		"../search/victims.go",
	}
	if callers = slices.Compact(callers); !slices.Equal(callers, want) {
		t.Errorf("pods are stored or deleted in %v, and only %v may do that; use a Gate", callers, want)
	}
}

func TestEveryCauseSaysWhomItSpares(t *testing.T) {
	for cause := Released; cause < numCauses; cause++ {
		if protections[cause] == 0 {
			t.Errorf("cause %d has no row in protections", cause)
		}
	}
	for cause, stored := range map[Cause]storagev1.Cause{
		Released: storagev1.Cause_CAUSE_RELEASED, Drained.Force(true).Keep(true): storagev1.Cause_CAUSE_DRAINED, ScaledDown: storagev1.Cause_CAUSE_SCALED_DOWN,
		Preempted: storagev1.Cause_CAUSE_PREEMPTED, Deselected: storagev1.Cause_CAUSE_DESELECTED, numCauses - 1: storagev1.Cause_CAUSE_TIME_LIMIT,
	} {
		if cause.stored() != stored {
			t.Errorf("cause %d is stored as %v, not as %v", cause, cause.stored(), stored)
		}
	}
}

// podsOfEveryKind stores a pod with each protection that is the pod's own, and one with none.
func podsOfEveryKind(c fixture.Cluster) []*placement.Pod {
	pinned, original, copied := *c.Pod("pinned", "n1", &v1.PodSpec{}), c.Pod("original", "n1", &v1.PodSpec{}), *c.Pod("copy", "n2", &v1.PodSpec{})
	pinned.Pin = "n1"
	copied.Replaces = &storagev1.Replacement{Id: original.ID, Namespace: original.Namespace, Name: original.Name, Keep: true}
	return []*placement.Pod{
		c.Member(c.Group(&v1.Group{Name: "plain", Replicas: new(int32(1))}), "n1"),
		c.Member(c.Group(&v1.Group{Name: "sticky", Replicas: new(int32(1)), Sticky: true}), "n1"),
		c.Pod("bare", "n1", &v1.PodSpec{}), c.PutPod(pinned), original, c.PutPod(copied),
	}
}

func TestWhoMayBeDisrupted(t *testing.T) {
	const all = "plain-0 sticky-0 bare pinned original copy"
	for _, tc := range []struct {
		name              string
		cause             Cause
		want, whilePaused string
	}{
		{"release", Released, all, all},
		{"drain", Drained, "plain-0", "plain-0"},
		{"forced drain", Drained.Force(true), "plain-0 sticky-0 bare", "plain-0 sticky-0 bare"},
		{"lost node", NodeLost, "plain-0", ""},
		{"strict nodes", Deselected, "plain-0 sticky-0", ""},
		{"deleted node", NodeDeleted, "plain-0", "plain-0"},
	} {
		c := fixture.New(t, "n1", "n2")
		pods := podsOfEveryKind(c)
		for _, want := range []string{tc.want, tc.whilePaused} {
			var allowed []string
			for _, p := range pods {
				why := WhyNot(explain.Explainer{State: c.State}, p, tc.cause)
				if Allows(c.State, p, tc.cause) != (why == "") {
					t.Errorf("%s: Allows disagrees with WhyNot, which says %q of %s", tc.name, why, p.Name)
				}
				if why == "" {
					allowed = append(allowed, p.Name)
				}
			}
			if got := strings.Join(allowed, " "); got != want {
				t.Errorf("%s, paused %t: it may take %q, want %q", tc.name, c.State.MovesPaused(), got, want)
			}
			c.PutControl(&storagev1.Control{Paused: true})
		}
	}
}

func TestTheGatePanicsOnAChangeThatNobodyAskedAbout(t *testing.T) {
	for name, change := range map[string]func(*Gate, *placement.Pod){
		"a protected pod is moved":      func(g *Gate, p *placement.Pod) { g.MoveTo(p, "n2", Drained) },
		"a placed pod is put as if new": func(g *Gate, p *placement.Pod) { g.Bind(*p, "n2") },
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New(t, "n1", "n2")
			gate, p := NewGate(c.Tx, time.Time{}), c.Pod("bare", "n1", &v1.PodSpec{})
			defer func() {
				if said, _ := recover().(string); !strings.HasPrefix(said, "disrupt: pod default/bare") {
					t.Errorf("it panicked with %q", said)
				}
			}()
			change(&gate, p)
		})
	}
}

func TestARequeuedStickyPodWaitsForItsNodeUnlessForced(t *testing.T) {
	for cause, wantPin := range map[Cause]string{Deselected: "n1", Moved.Force(true): ""} {
		c := fixture.New(t, "n1")
		gate, p := NewGate(c.Tx, time.Time{}), c.Member(c.Group(&v1.Group{Name: "db", Replicas: new(int32(1)), Sticky: true}), "n1")
		gate.Requeue(p, cause)
		if now := c.State.Pod(p.Namespace, p.Name); now.Node != "" || now.Pin != wantPin || now.ID != p.ID {
			t.Errorf("cause %d leaves %+v, want it pending with the pin %q and its age", cause, now.PodRecord, wantPin)
		}
	}
}
