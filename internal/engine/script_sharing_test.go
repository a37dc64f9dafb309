package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/view"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (s *script) printQueue() {
	pods := must[*v1.ListPodsResponse](s.cluster, &v1.ListPodsRequest{AllNamespaces: true, Pending: true}).GetPods()
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Compare(a.GetStatus().GetQueue().GetPosition(), b.GetStatus().GetQueue().GetPosition())
	})
	for _, p := range pods {
		queue := p.GetStatus().GetQueue()
		line := fmt.Sprintf("%d. %s", queue.GetPosition(), view.Qualified(p.GetNamespace(), p.GetName()))
		if queue.GetHeldNodeCount() > 0 {
			line += " holds " + strings.Join(queue.GetHeldNodes(), ",")
		}
		if start := queue.GetStartTime(); start != nil {
			line += fmt.Sprint(", to start in ", start.AsTime().Sub(s.now))
		}
		s.printf("%s", line)
	}
}

func (s *script) printNamespaces() {
	for _, n := range must[*v1.ListNamespacesResponse](s.cluster, &v1.ListNamespacesRequest{WithUnapplied: true}).GetNamespaces() {
		status := n.GetStatus()
		s.printf("%s uses %v of %v, share %.2f, weight %d, %d waiting", n.GetName(), status.GetUsed(), n.GetQuota(), status.GetShare(), n.GetWeight(), status.GetPending())
	}
}
