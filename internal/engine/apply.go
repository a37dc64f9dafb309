package engine

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An applyJob is the compiled objects of an Apply.
type applyJob struct {
	namespaces []*v1.Namespace
	profiles   []*placement.Profile
	nodes      []givenNode
	placeJob
}

type givenNode struct {
	*placement.Node
	keepsCordon bool
}

func (p *preparation) apply(r *v1.ApplyRequest) *Op {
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
	for i := range r.GetGroups() {
		p.Field("groups").Index(i).Unsupported(true)
	}
	job.placeJob = placeJob{pods: p.distinctCandidates(r.GetPods()), dryRun: r.GetDryRun()}

	op := writing(func(b *Batch) (*v1.ApplyResponse, error) { return b.apply(job) })
	op.pods = job.pods
	return op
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
	for _, n := range job.namespaces {
		e.putNamespace(b.tx, n)
	}
	for _, p := range job.profiles {
		e.putProfile(b.tx, p)
	}
	for _, given := range job.nodes {
		n := given.Node
		if old := b.tx.Node(n.Name()); given.keepsCordon && old != nil && old.Object.GetCordoned() {
			cordoned := withoutStatus(n.Object)
			setCordon(cordoned, true)
			var err error
			if n, err = placement.CompileNode(cordoned); err != nil {
				return nil, err
			}
		}
		e.putNode(b.tx, n)
	}
	e.run(b.tx, &w)

	for i, p := range job.profiles {
		// The built-in profile names zone labels that many clusters do not have.
		if !b.tx.Profile(p.Object.GetName()).Builtin() {
			w.advise(fmt.Sprintf("profiles[%d]", i), b.tx.AdviseProfile(p))
		}
	}
	pods, err := b.place(job.placeJob, &w)
	return &v1.ApplyResponse{Pods: pods, Changes: e.changes, Warnings: w.list()}, err
}
