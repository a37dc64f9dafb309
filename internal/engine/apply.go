package engine

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An applyJob is the compiled objects of an Apply.
type applyJob struct {
	namespaces []*v1.Namespace
	profiles   []*placement.Profile
	nodes      []givenNode
	groups     []*placement.Group
	placeJob
}

type givenNode struct {
	*placement.Node
	keepsCordon bool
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
		job.profiles = append(job.profiles, compiled(p, f, func() { validate.Profile(f, profile) },
			func() (*placement.Profile, error) { return placement.CompileProfile(profile) }))
	})
	eachNamed(p.Field("nodes"), r.GetNodes(), func(f validate.Field, node *v1.Node) {
		job.nodes = append(job.nodes, givenNode{
			Node: compiled(p, f, func() { validate.Node(f, node) },
				func() (*placement.Node, error) { return placement.CompileNode(withoutStatus(node)) }),
			keepsCordon: node == nil || node.Cordoned == nil,
		})
	})
	job.groups = p.groups(r.GetGroups())
	job.placeJob = placeJob{pods: p.distinctCandidates(r.GetPods()), dryRun: r.GetDryRun(), updates: true, force: r.GetForce()}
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
	var e edit
	for i, n := range job.namespaces {
		if err := labelsInUse(b.tx.State, fmt.Sprintf("namespaces[%d]", i), n.GetName(), n.GetLabels()); err != nil {
			return nil, err
		}
		e.putNamespace(b.tx, n)
	}
	for _, p := range job.profiles {
		e.putProfile(b.tx, p)
	}
	for _, given := range job.nodes {
		n, err := given.over(b.tx.Node(given.Name()))
		if err != nil {
			return nil, err
		}
		e.putNode(b.tx, n)
	}
	warnOfDrift, err := e.run(b, &w)
	if err != nil {
		return nil, err
	}
	groupChanges, err := b.putGroups(job.groups)
	if err != nil {
		return nil, err
	}
	pods, podChanges, err := b.place(job.placeJob, &w)
	if err != nil {
		return nil, err
	}
	warnOfDrift()

	for i, p := range job.profiles {
		// The built-in profile names zone labels that many clusters do not have.
		if !b.tx.Profile(p.Object.GetName()).Builtin() {
			w.advise(fmt.Sprintf("profiles[%d]", i), b.tx.AdviseProfile(p))
		}
	}
	response := &v1.ApplyResponse{Pods: pods, Changes: slices.Concat(e.changes, groupChanges, podChanges)}
	for i, given := range job.groups {
		if err := b.allowance.check(); err != nil && i > 0 {
			return nil, err
		}
		g := b.tx.Group(given.Namespace, given.Name)
		w.advise(fmt.Sprintf("groups[%d]", i), b.tx.AdviseGroup(g))
		response.Groups = append(response.Groups, groupView(b.tx.State, b.term, g))
		if job.dryRun {
			response.GroupPods = b.appendPreview(response.GroupPods, g)
		}
	}
	response.Warnings = w.list()
	return response, nil
}

// over returns the node as it is to replace a stored one, which may be nil. A
// cordon is the operator's and being lost is the scheduler's, so both outlast
// the node being registered again.
func (given givenNode) over(old *placement.Node) (*placement.Node, error) {
	if old == nil || !old.Lost() && !old.Object.GetCordoned() {
		return given.Node, nil
	}
	object := editable(given.Node)
	if given.keepsCordon {
		setCordon(object, old.Object.GetCordoned())
	}
	setLost(object, old.Lost() && object.GetTtl() != nil)
	return placement.CompileNode(object)
}

// appendPreview adds a group's pods as a dry run shows them.
func (b *Batch) appendPreview(previews []*v1.Pod, g *placement.Group) []*v1.Pod {
	pods := b.tx.Members(g).Flat()
	slices.SortFunc(pods, compareNumbers)
	for _, p := range pods[:min(len(pods), MaxObjects-len(previews))] {
		view := podView(b.tx.State, p)
		view.Status.Uid, view.Status.Revision = "", 0
		previews = append(previews, view)
	}
	return previews
}
