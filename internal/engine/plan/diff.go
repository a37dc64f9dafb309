package plan

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/engine/write"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func diff(c *request.Compiler, r *v1.DiffRequest) Op {
	change := &v1.ApplyRequest{
		Namespaces: r.GetNamespaces(), Profiles: r.GetProfiles(), Nodes: r.GetNodes(), Groups: r.GetGroups(), Pods: r.GetPods(),
		Force: r.GetForce(), Set: r.GetSet(),
	}
	job := write.CompileApply(c, change)
	request.Refs(c.Field("release"), r.GetRelease())
	return newOp(func(x *sandbox) *v1.DiffResponse {
		x.err = request.CheckLevel(x.state, change)
		return (&comparison{sandbox: x, job: job, release: r.GetRelease()}).run()
	})
}

// A comparison plays an Apply to its end, and says how that differs from the present.
type comparison struct {
	*sandbox
	job     write.ApplyJob
	release []*v1.PodRef
	// start is how many of the transaction's changes are part of the present.
	start int
}

func (c *comparison) changes() []placement.Change { return c.loop.Tx.Changes()[c.start:] }

func (c *comparison) run() *v1.DiffResponse {
	if c.finishWork(); c.stopped() {
		return nil
	}
	c.start = len(c.loop.Tx.Changes())
	backToPresent, tasks := c.loop.Checkpoint(), newTaskPlayer(c.sandbox)

	response := &v1.DiffResponse{Revision: c.revision}
	var applied *v1.ApplyResponse
	defaultProfile, pending := c.state.Profile(model.DefaultProfile), c.state.Pods.PendingCount()
	c.do(func() {
		if applied = c.apply(c.job); !c.stopped() {
			response.Objects = c.objectDiffs(defaultProfile)
			c.err = cmp.Or(c.loop.CheckWaiting(pending, meter.MaxWaiting), meter.CheckChanges(c.changes()))
		}
	})
	c.do(c.releasePods)
	paused := c.state.MovesPaused()
	c.playOut(tasks)
	if c.stopped() {
		return nil
	}
	response.Warnings = applied.GetWarnings()
	for _, given := range applied.GetGroups() {
		g := c.state.Group(given.GetNamespace(), given.GetName())
		response.Groups = append(response.Groups, tasks.complete(&v1.GroupOutcome{Namespace: g.Namespace, Name: g.Name}, g))
	}
	fates := c.fates()

	// The end of a pause, and tasks that are starting or stopping now, set off changes of their own.
	if backToPresent(); fates != nil {
		c.playOut(newTaskPlayer(c.sandbox))
		fates = without(fates, view.PodChanges(c.changes()))
	}
	for _, f := range fates {
		response.Pods = append(response.Pods, f.shown)
	}
	if paused && response.Pods != nil {
		response.Warnings = append(response.Warnings, &v1.Warning{Message: onceResumed})
	}
	return response
}

// playOut lets everything happen that is held back by a pause or by tasks.
func (c *comparison) playOut(tasks *taskPlayer) {
	tasks.do(func() {
		if c.state.MovesPaused() {
			c.loop.Expiry.Resume()
		}
	})
}

func (c *comparison) releasePods() {
	pods, err := request.FindPods(c.state, "release", c.release)
	for _, p := range pods {
		if p != nil && err == nil {
			c.loop.Gate.Remove(p, disrupt.Released)
		}
	}
	c.err = err
}

// objectDiffs compares what is stored of the objects that the Apply has just changed. Other pods
// than its own and those that it prunes have only a fate.
func (c *comparison) objectDiffs(defaultProfile *placement.Profile) (diffs []*v1.ObjectDiff) {
	named := c.job.NamedPods(c.state)
	for _, change := range placement.NetEffect(c.changes()) {
		subject := change.Subject()
		if p, isPod := subject.(*placement.Pod); isPod && !named[p.ID] && (change.After != nil || p.ApplySet == placement.NoSet) {
			continue
		}
		if subject == c.state.Profile(model.DefaultProfile) {
			change.Before = defaultProfile // the built-in one has no record
		}
		before, after := settingsOf(change.Before), settingsOf(change.After)
		d := &v1.ObjectDiff{Kind: view.KindOf(subject), Action: v1.ObjectDiff_ACTION_UPDATED}
		switch d.Namespace, d.Name = placement.NameOf(subject); {
		case before == nil && after == nil, d.Namespace != "" && !c.explainer.Audience.Sees(d.Namespace):
			continue
		case after == nil:
			d.Action, diffs = v1.ObjectDiff_ACTION_DELETED, append(diffs, d)
			continue
		case before == nil:
			d.Action = v1.ObjectDiff_ACTION_CREATED
		}
		if d.Fields = differingFields(before, after); before == nil || d.Fields != nil {
			diffs = append(diffs, d)
		}
	}
	kinds := []string{view.KindNamespace, view.KindProfile, view.KindNode, view.KindGroup, view.KindPod}
	slices.SortStableFunc(diffs, func(a, b *v1.ObjectDiff) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return diffs
}

// settingsOf returns all that applying can change of an object, apart from its name. It returns nil
// for no object, one that is as good as gone, or one that no manifest has.
func settingsOf(o placement.Object) *settings {
	var shown proto.Message
	var podNodes map[string]string
	switch o := o.(type) {
	case *placement.Namespace:
		shown = o.Object
	case *placement.Profile:
		shown = o.Object
	case *placement.Node:
		shown = view.NodeSettings(o.Object)
	case *placement.Group:
		if o.Deleting {
			return nil
		}
		g := view.GroupSettings(o.Object)
		g.Spec, shown, podNodes = o.Spec.Object, g, o.PodNodes
	case *placement.Pod:
		p := view.PodMessage(o, nil)
		if shown = p; o.Group != "" {
			p.Spec = nil // which is the group's affair
		}
	default:
		return nil
	}
	return &settings{object: shown, podNodes: podNodes, applySet: placement.StampOf(o).ApplySet.String()}
}

// A fate is what the changes do to one pod.
type fate struct {
	view.PodChange
	shown *v1.PodDiff
}

// fates must be called in the state that the changes have led to, from which it takes the reasons.
func (c *comparison) fates() (fates []fate) {
	for _, change := range view.PodChanges(c.changes()) {
		p, action := cmp.Or(change.After, change.Before), actionOf(change)
		if action == v1.PodDiff_ACTION_UNSPECIFIED || !c.explainer.Audience.Sees(p.Namespace) {
			continue
		}
		shown := &v1.PodDiff{Namespace: p.Namespace, Name: p.Name, Group: p.Group, Action: action}
		if change.Before != nil {
			shown.From, shown.Uid = change.Before.Node, view.UID(change.Before)
		}
		if change.After != nil {
			shown.To, shown.Reason = p.Node, c.reasonFor(change)
		}
		fates = append(fates, fate{change, shown})
	}
	return fates
}

func actionOf(change view.PodChange) v1.PodDiff_Action {
	switch before, after := change.Before, change.After; {
	case before == nil:
		return v1.PodDiff_ACTION_CREATED
	case after == nil:
		return v1.PodDiff_ACTION_REMOVED
	case before.Node == "" && after.Node != "":
		return v1.PodDiff_ACTION_PLACED
	case before.Node != after.Node:
		return v1.PodDiff_ACTION_MOVED
	case disrupt.Restarts(before, after), after.Node != "" && before.PresentGeneration() != after.PresentGeneration():
		return v1.PodDiff_ACTION_RESTARTED
	case !before.Spec.Identical(after.Spec):
		return v1.PodDiff_ACTION_UPDATED
	}
	return v1.PodDiff_ACTION_UNSPECIFIED
}

func (c *comparison) reasonFor(change view.PodChange) (reason string) {
	p := change.After
	if p.Node == "" {
		reason = c.explainer.Reason(p)
	}
	if winner := p.Eviction.GetEvictedFor(); winner != nil && change.Before != nil && change.Before.Eviction != p.Eviction {
		evicted := "evicted for " + view.NameFor(c.explainer.Audience, winner.GetNamespace(), winner.GetName())
		if reason == "" {
			return evicted
		}
		return evicted + "; " + reason
	}
	return reason
}

// without drops the fates that the pods would have anyway.
func without(fates []fate, anyway []view.PodChange) []fate {
	type key struct {
		namespace, name string
		action          v1.PodDiff_Action
	}
	keyOf := func(change view.PodChange) key {
		p := cmp.Or(change.After, change.Before)
		return key{p.Namespace, p.Name, actionOf(change)}
	}
	ends := make(map[key]*placement.Pod, len(anyway))
	for _, change := range anyway {
		ends[keyOf(change)] = change.After
	}
	return slices.DeleteFunc(fates, func(f fate) bool {
		end, same := ends[keyOf(f.PodChange)]
		return same && (end == nil || end.Node == f.After.Node && end.Spec.Identical(f.After.Spec))
	})
}
