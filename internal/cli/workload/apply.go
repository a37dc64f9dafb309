package workload

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type applyCommand struct {
	conn        *session.Session
	input       *bulk.Input
	write       flags.Write
	set         setFlags
	force, wait bool
}

const forceUsage = "overwrite what changed since a copy was saved, replace a group of another kind, update a pod even if that breaks a rule, " +
	"take objects from another set, and prune bare and sticky pods"

func newApply(conn *session.Session) *cobra.Command {
	c := &applyCommand{conn: conn}
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects in manifests, and place the pods",
		Long: `Create or update the objects in manifests, and place the pods.

Manifests are native or Kubernetes objects, Compose files or fleet units, in any
order. All of the input is checked first, so a typo applies nothing. A pod that
fits nowhere waits, and is placed as soon as there is room; the exit status is
then 3.

A changed pod is updated where it stands, unless that would break a rule. The
pods of a changed group stay if they still fit, and move if not. One that has
nowhere to go keeps its old spec, and the exit status is 3, as it is for a pod on
a lost node and for a group's pod that breaks a rule. The command returns once
the scheduler has finished with every group, and names the pods that it removed.

A group whose tasks are reported is updated a few pods at a time. The command
returns with status 0 once only their readiness is awaited. With --wait it returns
once everything is placed and whatever is reported on is ready, and the status is 3
if a rollout stalls or is rolled back, or after --timeout if that is given. If a pod
or group gets no report within 3s of being placed, --wait warns and does not wait
for its readiness, unless it has spec.run: then it warns and goes on waiting for an
agent. 'schedctl wait --for ready' waits however late the report is.

Without --force it refuses a saved copy (from get -o yaml) that would overwrite a
later change, and a workload whose name a group of another kind has.

` + setHelp,
		Example: `  # Register nodes and place pods
  schedctl apply -f nodes.yaml -f web.yaml

  # See where the pods in a directory would go
  schedctl apply -f manifests/ --dry-run

  # Make the cluster match a directory tree, and delete what has left it
  schedctl apply -R -f deploy/ --set shop --prune

  # Copy a Kubernetes cluster's nodes, workloads and running pods
  kubectl get nodes,deploy,rs,sts,ds,jobs,pods,pv,pvc -A -o yaml | schedctl apply -f -`,
		Args: flags.NoArguments,
		RunE: c.run,
	}
	c.input = bulk.AddFileFlags(cmd, conn)
	c.set.addTo(cmd)
	cmd.Flags().BoolVar(&c.force, "force", false, forceUsage)
	cmd.Flags().BoolVar(&c.wait, "wait", false, "return only once the pods are placed, and those that have a run or are reported on within 3s are ready")
	c.write.AddTo(cmd)
	return cmd
}

func (c *applyCommand) run(cmd *cobra.Command, _ []string) error {
	if c.wait && c.write.DryRun {
		return exit.Usagef("give --wait or --dry-run, not both: a dry run changes nothing to wait for")
	}
	a, b, err := c.set.load(cmd, c.conn, c.input, c.force)
	if err != nil {
		return err
	}
	a.write, a.untilReady = c.write, c.wait
	return a.apply(cmd.Context(), b, withSetFlags(b.Locate))
}

// An applier sends a bundle to the cluster and prints the outcome, for apply, place and node add.
type applier struct {
	conn   *session.Session
	stored *bulk.Stored
	write  flags.Write
	set    *v1.ApplySet // or nil
	force  bool
	wait   bool // for room, as well as for the scheduler
	// untilReady waits for room, and then for the tasks.
	untilReady bool
}

var applyWording = render.Wording{
	v1.Change_ACTION_CREATED:   "created",
	v1.Change_ACTION_UPDATED:   "updated",
	v1.Change_ACTION_UNCHANGED: "unchanged",
	v1.Change_ACTION_DELETED:   "pruned",
}

// request returns the request for one piece of b.
func (a applier) request(b *manifest.Bundle, p bulk.Piece) *v1.ApplyRequest {
	r := bulk.ApplyRequest(b, p)
	// The role writer may not send force, and groups need none, since they then have no conditions.
	r.Set, r.Force = a.set, a.force && len(p[object.Groups]) < p.Size()
	return r
}

// amend changes the groups or the force of a request that was refused with err, and says whether to send it again.
func (a applier) amend(ctx context.Context, guard *bulk.Guard, groups []*v1.Group, force *bool, where locate.Locator, err error) (bool, error) {
	switch {
	case exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION):
		return guard.CheckApply(ctx, groups, where)
	case exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) && *force && a.set != nil:
		*force = false // a writer may still force what concerns its set
		return true, nil
	}
	return false, nil
}

func (a applier) apply(ctx context.Context, b *manifest.Bundle, where locate.Locator) error {
	guard := bulk.NewGuard(a.stored, b, a.force)
	pieces, write := bulk.ApplyPieces(b), a.write
	if write.DryRun && len(pieces) > 1 && len(b.Pods)+len(b.Groups) > 0 {
		return bulk.NeedsOneRequest("--dry-run", pieces)
	}
	if a.set.GetPrune() && len(pieces) > 1 {
		return bulk.NeedsOneRequest("--prune", pieces)
	}

	joined := &v1.ApplyResponse{Pods: make([]*v1.Pod, len(b.Pods)), Groups: make([]*v1.Group, len(b.Groups))}
	var firstRevision uint64
	var sent *v1.ApplyRequest // the last, and so a dry run's only one
	left, released := newLeftovers(a.conn, b, pieces), false
	request := func(n int, p bulk.Piece) *v1.ApplyRequest {
		sent = a.request(b, p)
		sent.RequestId, sent.DryRun = write.ID(n), write.DryRun
		return sent
	}
	err := bulk.Write[*v1.ApplyRequest, *v1.ApplyResponse]{
		Pieces: pieces,
		Where:  where,
		Method: applySharingSpecs,
		Before: func() error {
			_, err := guard.CheckApply(ctx, b.Groups, where)
			return err
		},
		Again: func(request *v1.ApplyRequest, where locate.Locator, err error) (bool, error) {
			return a.amend(ctx, guard, request.Groups, &request.Force, where, err)
		},
		Request: request,
		Answer: func(p bulk.Piece, response *v1.ApplyResponse) (err error) {
			firstRevision = cmp.Or(firstRevision, response.Revision)
			if !write.DryRun {
				var gone []*v1.Move
				gone, err = left.release(ctx, response)
				response.Removed, released = append(response.Removed, gone...), released || len(gone) > 0
			}
			moveInInputOrder(p, response, joined)
			return err
		},
		Joined: joined,
	}.Send(ctx, a.conn)
	if err == nil && write.DryRun && len(b.Groups) > 0 {
		err = left.preview(ctx, sent, joined)
	} else if err == nil && released {
		err = rereadWaiting(ctx, a.conn, joined.Pods)
	}
	left.dropUntrue(joined)
	render.Warnings(a.conn.Out, joined.Warnings, where)

	var later render.LaterSteps
	story := &story{Changes: render.Changes{Out: a.conn.Out, DryRun: write.DryRun}}
	if err == nil && !write.DryRun {
		later, err = a.complete(ctx, joined, firstRevision, len(pieces) > 1 || released, story)
	}
	// A wait that fell short is no reason to keep quiet about what was done.
	if err != nil && exit.From(err).Status != exit.Unplaced {
		render.NoteSideEffects(a.conn.Out, joined.Evictions, joined.Displaced, joined.Removed)
		return adviseOnEdit(err, b.Pods)
	}
	show := story.Changes
	printErr := a.conn.Out.Print(joined, func() {
		story.tell(joined.Changes, joined.Pods)
		show.SideEffects(joined.Evictions, joined.Displaced, joined.Removed)
		show.Later(later)
		show.Groups(joined.Groups...)
	})
	show.NoteLater(later)
	show.NoteRollouts(joined.Groups...)
	return cmp.Or(printErr, err, checkPlaced(a.conn.Out, joined.Pods[:len(b.Pods)], false), checkGroups(joined.Groups...))
}

// A story prints what an apply has done so far, each thing once, so that it can come before the lines of a wait.
type story struct {
	render.Changes
	nodes map[object.Key]string // where each pod was said to be; nil until something is told
}

func (s *story) tell(changes []*v1.Change, pods []*v1.Pod) {
	if s.nodes == nil {
		s.nodes = map[object.Key]string{}
		s.Objects(applyWording, changes...)
	}
	var news []*v1.Pod
	for _, pod := range pods {
		if node, told := s.nodes[object.KeyOf(pod)]; !told || node != pod.GetStatus().GetNode() {
			news = append(news, pod)
		}
	}
	for _, pod := range news {
		s.nodes[object.KeyOf(pod)] = pod.GetStatus().GetNode()
	}
	s.Placements(news, false)
}

// moveInInputOrder takes the pods and groups out of the response to a piece, and puts them in
// joined where the input has them.
func moveInInputOrder(p bulk.Piece, response, joined *v1.ApplyResponse) {
	for i, pod := range response.Pods {
		joined.Pods[p[object.Pods][i]] = pod
	}
	if len(p[object.Groups]) > 0 && joined.Groups[p[object.Groups][0]] != nil { // an earlier piece had this group too
		again := slices.IndexFunc(response.Changes, func(c *v1.Change) bool { return c.Kind == "Group" })
		response.Changes = slices.Delete(response.Changes, again, again+1)
	}
	for i, g := range response.Groups {
		joined.Groups[p[object.Groups][i]] = g
	}
	response.Pods, response.Groups = nil, nil
}

// complete waits for the scheduler to finish with the response's groups, and for room
// or readiness if that was asked for. It brings the response up to date, and adds the groups' pods
// to it. The groups are stale if other requests followed theirs.
func (a applier) complete(ctx context.Context, r *v1.ApplyResponse, revision uint64, stale bool, story *story) (later render.LaterSteps, err error) {
	if err := await.Deleted(ctx, a.conn, r.Changes); err != nil {
		return later, err
	}
	bare := slices.DeleteFunc(slices.Clone(r.Pods), func(pod *v1.Pod) bool { return pod.Group != "" })
	applied := slices.Clone(r.Groups)
	if a.wait || a.untilReady {
		defer await.RenewLeases(ctx, a.conn, bare)()
	}
	if stale || a.wait || slices.ContainsFunc(r.Groups, object.IsWorking) {
		if later, err = await.Groups(ctx, a.conn, r.Groups); err != nil {
			return later, err
		}
	}
	if a.wait {
		if err := await.RoomForAll(ctx, a.conn, bare, r.Groups, revision); err != nil {
			return later, err
		}
	}
	if a.untilReady && a.conn.Out.Format == output.Text {
		members, err := lookup.PodsBy(ctx, a.conn, worthListing(output.Text, r.Groups), selector.Group)
		if err != nil {
			return later, err
		}
		soFar := &v1.ApplyResponse{Pods: slices.Clone(r.Pods)}
		addMembers(soFar, members)
		story.tell(r.Changes, slices.DeleteFunc(soFar.Pods, object.IsPending))
	}
	var short error
	if a.untilReady {
		if short = await.Applied(ctx, a.conn, bare, applied, r.Groups, revision); short != nil && exit.From(short).Status != exit.Unplaced {
			return later, short
		}
	}
	members, err := lookup.PodsBy(ctx, a.conn, worthListing(a.conn.Out.Format, r.Groups), selector.Group)
	addMembers(r, members)
	return later, cmp.Or(err, short)
}

// addMembers adds the pods of groups to the response's own.
func addMembers(r *v1.ApplyResponse, members []*v1.Pod) {
	if len(members) == 0 {
		return
	}
	given := make(map[object.Key]*v1.Pod, len(r.Pods))
	for _, pod := range r.Pods {
		given[object.KeyOf(pod)] = pod
	}
	for _, member := range members {
		if pod := given[object.KeyOf(member)]; pod == nil {
			r.Pods = append(r.Pods, member)
		} else if pod.GetStatus().GetNode() != member.GetStatus().GetNode() {
			pod.Status = member.Status
		}
	}
}

// worthListing returns the groups whose pods the output has room for.
func worthListing(format output.Format, groups []*v1.Group) []*v1.Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *v1.Group) bool {
		return format == output.Text && g.GetStatus().GetPlaced()+g.GetStatus().GetPending() > render.FewPods
	})
}

// checkGroups returns ErrUnplaced if a group has pods that are pending, outdated, lost or violating.
func checkGroups(groups ...*v1.Group) error {
	return exit.UnplacedIf(slices.ContainsFunc(groups, func(g *v1.Group) bool { return object.FallsShort(g.GetStatus()) }))
}

// adviseOnEdit says what to do if err is the refusal of a change to stored objects.
func adviseOnEdit(err error, pods []*v1.Pod) error {
	f := exit.From(err)
	switch {
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) && f.Blames("set.namespace"):
		return f.Advise("A set is in the namespace of -n, unless it is given as --set NAMESPACE/NAME.")
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_WOULD_BREAK):
		return f.Advise("'schedctl apply --force' records the change anyway. 'schedctl place -f FILE --replaces POD' finds the pod another node.")
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_STALE_REVISION):
		return f.Advise("Take a new copy with 'schedctl get KIND NAME -o yaml', and repeat the edit. 'schedctl apply --force' overwrites the later change.")
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS) && leavesGroup(f, pods):
		return f.Advise("A group's pod needs its group in the input. Add the workloads to a dump, as in 'kubectl get nodes,deploy,rs,sts,ds,jobs,pods,pv,pvc -A -o json'.").
			Advise("'schedctl apply --force' takes the pods out of their groups, which then make new ones.")
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS) && slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Group != "" }):
		return f.Advise("A group's pod follows its group: edit 'schedctl get group NAME -o yaml'. For labels or nodes of one pod, leave out spec and give own.")
	case exit.RefusedFor(f, v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS):
		return f.Advise("'schedctl get pod NAME -o yaml' shows the stored pod. 'schedctl place --replaces NAME' puts the new one in its place.")
	}
	return err
}

// leavesGroup reports whether f refuses to record as bare a pod that is stored in a group.
func leavesGroup(f *exit.Error, pods []*v1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Adopt && pod.Group == "" }) &&
		slices.ContainsFunc(f.Problems, func(problem string) bool { return strings.Contains(problem, "already exists in group ") })
}
