package write

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type givenProfile struct {
	*placement.Profile
	ifRevision uint64 // that the stored profile must have, or 0 for any
}

// An ApplyJob is the compiled objects of an Apply.
type ApplyJob struct {
	namespaces []*v1.Namespace
	profiles   []givenProfile
	nodes      []givenNode
	groups     []request.Group
	set        givenSet
	placeJob
}

// Pods returns how many pods the job has.
func (job ApplyJob) Pods() int { return len(job.pods) }

func apply(c *request.Compiler, r *v1.ApplyRequest) Op {
	job := CompileApply(c, r)
	op := newOp(func(w *Writer) (*v1.ApplyResponse, error) { return w.Apply(job) })
	op.Pods, op.Groups, op.AddsPods = job.pods, job.groups, true
	return op
}

// CompileApply checks and compiles the objects of an Apply.
func CompileApply(c *request.Compiler, r *v1.ApplyRequest) ApplyJob {
	job := ApplyJob{namespaces: r.GetNamespaces()}
	request.EachNamed(c.Field("namespaces"), r.GetNamespaces(), validate.Namespace)
	request.EachNamed(c.Field("profiles"), r.GetProfiles(), func(f validate.Field, profile *v1.Profile) {
		compile := func() (*placement.Profile, error) {
			stored := shallow.Copy(profile)
			stored.Status = nil
			return placement.CompileProfile(stored)
		}
		job.profiles = append(job.profiles, givenProfile{request.Compile(c, f, func() { validate.Profile(f, profile) }, compile), profile.GetStatus().GetRevision()})
	})
	request.EachNamed(c.Field("nodes"), r.GetNodes(), func(f validate.Field, node *v1.Node) {
		job.nodes = append(job.nodes, givenNode{
			Node: request.Compile(c, f, func() { validate.Node(f, node) },
				func() (*placement.Node, error) { return placement.CompileNode(view.NodeSettings(node)) }),
			keepsCordon: node == nil || node.Cordoned == nil, status: node.GetStatus(),
		})
	})
	job.groups, job.set = c.Groups(r.GetGroups()), compileSet(c, r)
	job.placeJob = placeJob{pods: c.DistinctPods(r.GetPods()), dryRun: r.GetDryRun(), updates: true, arranges: true, force: r.GetForce()}
	job.Unconditional, job.applied = r.GetForce(), make(map[view.GroupName]bool, len(job.groups))
	for _, g := range r.GetGroups() {
		job.applied[view.GroupName{Namespace: request.NamespaceOf(g), Name: g.GetName()}] = true
	}
	return job
}

// Apply stores the objects: first those that pods depend on, then groups, then pods. What it prunes
// goes before them, so that they can have its room.
func (w *Writer) Apply(job ApplyJob) (*v1.ApplyResponse, error) {
	if err := w.checkPriorities(job.groups, "pods", job.pods); err != nil {
		return nil, err
	}
	lastID := w.state.LastID()
	pruned, err := w.prune(job)
	if err != nil {
		return nil, err
	}
	var warnings view.Warnings
	e, conditions := edit{}, conditions{waived: job.Unconditional}
	for i, n := range job.namespaces {
		if old := w.state.Namespace(n.GetName()); e.putNamespace(w.tx, asStored(n, old, job.set.prune)) {
			conditions.check(revisionField("namespaces", i), n.GetStatus().GetRevision(), old.Revision)
		}
		if err := labelsInUse(w.state, fmt.Sprintf("namespaces[%d]", i), n.GetName(), n.GetLabels()); err != nil {
			return nil, err
		}
	}
	for i, p := range job.profiles {
		if old := w.state.Profile(p.Object.GetName()); e.putProfile(w.tx, p.Profile) {
			conditions.check(revisionField("profiles", i), p.ifRevision, old.Revision)
		}
	}
	if err := w.putNodes(job.nodes, &e, &conditions, &warnings); err != nil {
		return nil, err
	}
	warnOfDrift := e.run(w, &warnings)
	groupChanges, err := w.putGroups(job.groups, &conditions)
	if err := cmp.Or(conditions.err(), err); err != nil {
		return nil, err
	}
	pods, err := w.storePods(job.placeJob, &warnings)
	if err != nil {
		return nil, err
	}
	changes := w.putInSet(job, slices.Concat(e.changes, groupChanges, pods.changes), lastID)
	response := &v1.ApplyResponse{Changes: append(changes, pruned.finish(&warnings)...)}
	response.Pods = w.answer(job.placeJob, pods.existed, pods.placed)
	warnOfDrift()

	for i, n := range job.namespaces {
		warnings.Consult(w.state, fmt.Sprintf("namespaces[%d]", i), func() []*v1.Warning { return explain.AdviseNamespace(w.state, n) })
	}
	for i, p := range job.profiles {
		// The built-in profile names zone labels that many clusters do not have.
		if !w.state.Profile(p.Object.GetName()).Builtin() {
			warnings.Consult(w.state, fmt.Sprintf("profiles[%d]", i), func() []*v1.Warning { return explain.AdviseProfile(w.state, p.Profile) })
		}
	}
	for i, given := range job.groups {
		g := w.state.Group(given.Namespace, given.Name)
		warnings.Consult(w.state, fmt.Sprintf("groups[%d]", i), func() []*v1.Warning { return explain.AdviseGroup(w.state, g) })
		response.Groups = append(response.Groups, w.loop.Memory.GroupView(w.explainer, g))
		if job.dryRun {
			response.GroupPods = w.appendPreview(response.GroupPods, g)
		}
	}
	response.Warnings = warnings.List()
	return response, nil
}

// appendPreview adds a group's pods as a dry run shows them.
func (w *Writer) appendPreview(previews []*v1.Pod, g *placement.Group) []*v1.Pod {
	pods := placement.NewAgenda(w.state.Work, w.state.Members.Of(g).Flat(), placement.CompareNumbers)
	for pods.Len() > 0 && len(previews) < meter.MaxObjects {
		shown := view.Pod(w.explainer, pods.Next())
		shown.Status.Uid, shown.Status.Revision = "", 0
		previews = append(previews, shown)
	}
	return previews
}
