package ui

import (
	"context"
	"net/url"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type podDetails struct {
	Pod   message   `json:"pod"`
	Tasks []message `json:"tasks"` // oldest first
}

func (d *dashboard) describePod(ctx context.Context, query url.Values) (*podDetails, error) {
	r, err := d.Cluster.GetPod(ctx, &v1.GetPodRequest{Namespace: query.Get("namespace"), Name: query.Get("name")})
	if err != nil {
		return nil, err
	}
	p := r.GetPod()
	tasks, err := d.Cluster.AllTasks(ctx, &v1.ListTasksRequest{Namespace: p.GetNamespace(), Selector: equals(selector.Name, p.GetName())})
	return &podDetails{message{p}, messages(tasks.GetTasks())}, err
}

func (d *dashboard) explain(ctx context.Context, query url.Values) (message, error) {
	r, err := d.Cluster.Explain(ctx, &v1.ExplainRequest{Stored: []*v1.PodRef{{Namespace: query.Get("namespace"), Name: query.Get("name")}}})
	if err != nil {
		return message{}, err
	}
	return message{r.GetExplanations()[0]}, nil
}

// listViolations returns the placed pods that no longer hold.
func (d *dashboard) listViolations(ctx context.Context, _ url.Values) (*rows[message], error) {
	audit, err := d.Cluster.Audit(ctx, &v1.AuditRequest{Selector: d.readable()})
	return &rows[message]{messages(first(audit.GetViolations(), maxRows)), int(audit.GetTotal())}, err
}
