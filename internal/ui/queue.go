package ui

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"slices"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// queueSample is how many pending pods are read for their reasons and holds. The teams
	// share it equally, so that one with a long queue does not hide the others.
	queueSample = 10_000
	maxTeams    = 50
	maxReasons  = 20 // for each team
	maxAlike    = 50 // pods for each reason
)

// A queue is the pending pods by team, which is to say by namespace.
type queue struct {
	Pending int `json:"pending"`
	// Teams have those that are next in line first, and then those with the largest shares.
	Teams rows[*team] `json:"teams"`
}

type team struct {
	Name     string     `json:"name"`
	Selector string     `json:"selector"` // for its pods
	Share    float64    `json:"share"`
	Weight   int32      `json:"weight"` // 0 if it has none
	Quota    []resource `json:"quota"`
	Pending  int        `json:"pending"`
	// Read is how many of the pending pods Reasons and Holds cover.
	Read    int          `json:"read"`
	Reasons rows[*alike] `json:"reasons"` // by their first pod's place in line
	Holds   []*hold      `json:"holds"`

	next int32 // the place in line of its first pod
}

// alike are the pods of a team that wait for one reason.
type alike struct {
	Reason string           `json:"reason"`
	Pods   rows[waitingPod] `json:"pods"`
}

type waitingPod struct {
	objectName
	Position int32 `json:"position"`
}

// A hold is room that is kept for a pod, and for the Others of its set.
type hold struct {
	objectName
	Others int     `json:"others"`
	Queue  message `json:"queue"`

	nodes []string
}

func (d *dashboard) readQueue(ctx context.Context, _ url.Values) (*queue, error) {
	r, err := d.Cluster.AllNamespaces(ctx, &v1.ListNamespacesRequest{WithUnapplied: true})
	if err != nil {
		return nil, err
	}
	q, waiting := &queue{}, 0
	var teams []*team
	for _, namespace := range r.GetNamespaces() {
		if d.Namespaces == nil || slices.Contains(d.Namespaces, namespace.GetName()) {
			t := newTeam(namespace)
			teams, q.Pending, waiting = append(teams, t), q.Pending+t.Pending, waiting+min(1, t.Pending)
		}
	}
	slices.SortStableFunc(teams, func(a, b *team) int {
		return cmp.Or(order.TrueFirst(a.Pending > 0, b.Pending > 0), cmp.Compare(b.Share, a.Share))
	})
	q.Teams, waiting = firstRows(teams, maxTeams), min(waiting, maxTeams)
	for _, t := range q.Teams.Rows[:waiting] {
		pods, err := d.pendingPods(ctx, t.Name, queueSample/waiting)
		if err != nil {
			return nil, err
		}
		t.summarize(pods)
	}
	slices.SortStableFunc(q.Teams.Rows, func(a, b *team) int { return cmp.Compare(a.next, b.next) })
	return q, nil
}

func newTeam(n *v1.Namespace) *team {
	t := &team{
		Name: n.GetName(), Selector: equals(selector.Namespace, n.GetName()), Share: n.GetStatus().GetShare(), Weight: n.GetWeight(),
		Pending: int(n.GetStatus().GetPending()), Quota: []resource{}, Reasons: firstRows[*alike](nil, 0), Holds: []*hold{}, next: math.MaxInt32,
	}
	used := parseAmounts(n.GetStatus().GetUsed())
	for _, name := range slices.Sorted(maps.Keys(n.GetQuota())) {
		t.Quota = append(t.Quota, resourceOf(name, used, n.GetQuota()))
	}
	return t
}

// pendingPods returns the first n of a namespace, by name and without their specs.
func (d *dashboard) pendingPods(ctx context.Context, namespace string, n int) (pods []*v1.Pod, _ error) {
	request := &v1.ListPodsRequest{Namespace: namespace, Pending: true}
	for {
		request.PageSize = int32(min(n-len(pods), 1000))
		page, err := d.Cluster.ListPods(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, p := range page.GetPods() {
			p.Spec, pods = nil, append(pods, p)
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" || len(pods) >= n {
			return pods, nil
		}
	}
}

// summarize gathers a team's pending pods by their reasons, and finds their holds.
func (t *team) summarize(pods []*v1.Pod) {
	position := func(p *v1.Pod) int32 { return cmp.Or(p.GetStatus().GetQueue().GetPosition(), math.MaxInt32-1) }
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), nameOf(a).compare(nameOf(b)))
	})
	var reasons []*alike
	byReason := map[string]*alike{}
	for _, p := range pods {
		reason, standing := p.GetStatus().GetReason(), p.GetStatus().GetQueue()
		if byReason[reason] == nil {
			byReason[reason] = &alike{Reason: reason}
			reasons = append(reasons, byReason[reason])
		}
		list := &byReason[reason].Pods
		if list.Total++; list.Total <= maxAlike {
			list.Rows = append(list.Rows, waitingPod{nameOf(p), standing.GetPosition()})
		}
		// No two holds share a node, so pods that show the same nodes are one set.
		if i := slices.IndexFunc(t.Holds, func(h *hold) bool { return slices.Equal(h.nodes, standing.GetHeldNodes()) }); i >= 0 {
			t.Holds[i].Others++
		} else if standing.GetHeldNodeCount() > 0 {
			t.Holds = append(t.Holds, &hold{objectName: nameOf(p), Queue: message{standing}, nodes: standing.GetHeldNodes()})
		}
		t.next = min(t.next, position(p))
	}
	t.Read, t.Reasons = len(pods), firstRows(reasons, maxReasons)
}
