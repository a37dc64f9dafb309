package ui

import (
	"context"
	"net/url"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxRows is how many pods a list holds.
const maxRows = 100

// problems are the first of the pods that are pending, or that no longer hold.
type problems struct {
	Pods  []problem `json:"pods"`
	Total int       `json:"total"`
	Lags  bool      `json:"lags"` // the cluster has changed, and will not be asked again soon
}

type problem struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Reason    string `json:"reason"`
	// Queue is how a pending pod stands.
	Queue *message `json:"queue,omitempty"`
}

// listPending returns nil until the mirror has the state, since "none" would be a guess.
func (d *dashboard) listPending(ctx context.Context, query url.Values) (*problems, error) {
	if d.mirror.loading() {
		return nil, nil
	}
	d.mirror.mu.RLock()
	list := &problems{Pods: []problem{}, Total: len(d.mirror.podsOn[""])}
	d.mirror.mu.RUnlock()
	if list.Total == 0 {
		return list, nil
	}
	page, lags, err := d.pending.get(d.clusterVersion(), query.Has("now"), func() (*v1.ListPodsResponse, error) {
		request := &v1.ListPodsRequest{AllNamespaces: true, Pending: true, PageSize: maxRows}
		for { // an empty page is not the end
			page, err := d.Cluster.ListPods(ctx, request)
			if request.PageToken = page.GetNextPageToken(); len(page.GetPods()) > 0 || request.PageToken == "" {
				return page, err
			}
		}
	})
	list.Lags = lags
	for _, p := range page.GetPods() {
		row := problem{Namespace: p.GetNamespace(), Name: p.GetName(), Reason: p.GetStatus().GetReason()}
		if q := p.GetStatus().GetQueue(); q != nil {
			row.Queue = &message{q}
		}
		list.Pods = append(list.Pods, row)
	}
	return list, err
}

func (d *dashboard) listViolations(ctx context.Context, query url.Values) (*problems, error) {
	audit, lags, err := d.violations.get(d.clusterVersion(), query.Has("now"), func() (*v1.AuditResponse, error) {
		return d.Cluster.Audit(ctx, &v1.AuditRequest{})
	})
	list := &problems{Pods: []problem{}, Total: int(audit.GetTotal()), Lags: lags}
	for _, v := range first(audit.GetViolations(), maxRows) {
		list.Pods = append(list.Pods, problem{Namespace: v.GetNamespace(), Name: v.GetName(), Reason: v.GetReason()})
	}
	return list, err
}

func (d *dashboard) explain(ctx context.Context, query url.Values) (message, error) {
	r, err := d.Cluster.Explain(ctx, &v1.ExplainRequest{Stored: []*v1.PodRef{{Namespace: query.Get("namespace"), Name: query.Get("name")}}})
	return message{r}, err
}
