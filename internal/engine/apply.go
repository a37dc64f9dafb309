package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/shallow"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An applyJob is the compiled objects of an Apply.
type applyJob struct {
	namespaces []*v1.Namespace
	profiles   []givenProfile
	nodes      []givenNode
	groups     []givenGroup
	placeJob
}

type givenProfile struct {
	*placement.Profile
	revision uint64 // the condition, or 0
}

func (p *preparation) apply(r *v1.ApplyRequest) *Op {
	job := p.applyJob(r)
	op := writing(func(b *Batch) (*v1.ApplyResponse, error) { return b.apply(job) })
	op.pods, op.groups, op.asks = job.pods, job.groups, true
	return op
}

func (p *preparation) applyJob(r *v1.ApplyRequest) applyJob {
	job := applyJob{namespaces: r.GetNamespaces()}
	eachNamed(p.Field("namespaces"), r.GetNamespaces(), validate.Namespace)
	eachNamed(p.Field("profiles"), r.GetProfiles(), func(f validate.Field, profile *v1.Profile) {
		compile := func() (*placement.Profile, error) {
			stored := shallow.Copy(profile)
			stored.Status = nil
			return placement.CompileProfile(stored)
		}
		job.profiles = append(job.profiles, givenProfile{compiled(p, f, func() { validate.Profile(f, profile) }, compile), profile.GetStatus().GetRevision()})
	})
	eachNamed(p.Field("nodes"), r.GetNodes(), func(f validate.Field, node *v1.Node) {
		job.nodes = append(job.nodes, givenNode{
			Node: compiled(p, f, func() { validate.Node(f, node) },
				func() (*placement.Node, error) { return placement.CompileNode(withoutStatus(node)) }),
			keepsCordon: node == nil || node.Cordoned == nil, status: node.GetStatus(),
		})
	})
	job.groups = p.groups(r.GetGroups())
	job.placeJob = placeJob{pods: p.distinctCandidates(r.GetPods()), dryRun: r.GetDryRun(), updates: true, force: r.GetForce()}
	job.unconditional, job.applied = r.GetForce(), make(map[groupName]bool, len(job.groups))
	for _, g := range r.GetGroups() {
		job.applied[groupName{namespaceOf(g), g.GetName()}] = true
	}
	return job
}

// eachNamed checks the objects of a list, and that their names differ.
func eachNamed[T interface{ GetName() string }](list validate.Field, objects []T, check func(validate.Field, T)) {
	seen := validate.Unique{}
	for i, object := range objects {
		check(list.Index(i), object)
		seen.Check(list, i, object.GetName())
	}
}

func (b *Batch) apply(job applyJob) (*v1.ApplyResponse, error) {
	var w warnings
	e, conditions := edit{}, conditions{waived: job.unconditional}
	for i, n := range job.namespaces {
		stored := shallow.Copy(n)
		stored.Status = nil
		if old := b.state.Namespace(n.GetName()); e.putNamespace(b.tx, stored) {
			conditions.check(revisionField("namespaces", i), n.GetStatus().GetRevision(), old.Revision)
		}
		if err := labelsInUse(b.state, fmt.Sprintf("namespaces[%d]", i), n.GetName(), n.GetLabels()); err != nil {
			return nil, err
		}
	}
	for i, p := range job.profiles {
		if old := b.state.Profile(p.Object.GetName()); e.putProfile(b.tx, p.Profile) {
			conditions.check(revisionField("profiles", i), p.revision, old.Revision)
		}
	}
	if err := b.putNodes(job.nodes, &e, &conditions, &w); err != nil {
		return nil, err
	}
	warnOfDrift, err := e.run(b, &w)
	if err != nil {
		return nil, err
	}
	groupChanges, err := b.putGroups(job.groups, &conditions)
	if err := cmp.Or(conditions.err(), err); err != nil {
		return nil, err
	}
	pods, podChanges, err := b.place(job.placeJob, &w)
	if err != nil {
		return nil, err
	}
	warnOfDrift()

	for i, p := range job.profiles {
		// The built-in profile names zone labels that many clusters do not have.
		if !b.state.Profile(p.Object.GetName()).Builtin() {
			w.advise(fmt.Sprintf("profiles[%d]", i), explain.AdviseProfile(b.state, p.Profile))
		}
	}
	response := &v1.ApplyResponse{Pods: pods, Changes: slices.Concat(e.changes, groupChanges, podChanges)}
	for i, given := range job.groups {
		if err := b.allowance.check(); err != nil && i > 0 {
			return nil, err
		}
		g := b.state.Group(given.Namespace, given.Name)
		w.advise(fmt.Sprintf("groups[%d]", i), explain.AdviseGroup(b.state, g))
		response.Groups = append(response.Groups, groupView(b.explainer, b.term, g))
		if job.dryRun {
			response.GroupPods = b.appendPreview(response.GroupPods, g)
		}
	}
	response.Warnings = w.list()
	return response, nil
}

// appendPreview adds a group's pods as a dry run shows them.
func (b *Batch) appendPreview(previews []*v1.Pod, g *placement.Group) []*v1.Pod {
	pods := b.state.Members.Of(g).Flat()
	slices.SortFunc(pods, placement.CompareNumbers)
	for _, p := range pods[:min(len(pods), MaxObjects-len(previews))] {
		view := podView(b.explainer, p)
		view.Status.Uid, view.Status.Revision = "", 0
		previews = append(previews, view)
	}
	return previews
}
