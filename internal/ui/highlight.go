package ui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A highlight is the text of the selector box, ready to match pods of any namespace.
type highlight struct {
	selector   selector.Selector
	namespaces map[string]map[string]string // their labels, if the selector reads any
}

// highlight returns one that matches every pod if text is blank or there is an error.
func (d *dashboard) highlight(ctx context.Context, text string) (highlight, error) {
	everything := highlight{selector: selector.Everything()}
	parsed, err := selector.Parse(text)
	if err != nil {
		return everything, err
	}
	if len(parsed.RelativeKeys()) > 0 {
		return everything, errors.New("same() and different() compare with the pod that carries a rule; here, give the value")
	}
	h := highlight{selector: parsed, namespaces: map[string]map[string]string{}}
	if slices.ContainsFunc(slices.Concat(parsed...), func(t selector.Term) bool { return strings.HasPrefix(t.Key, selector.NamespacePrefix) }) {
		r, err := d.Cluster.AllNamespaces(ctx, &v1.ListNamespacesRequest{})
		if err != nil {
			return everything, fmt.Errorf("read the labels of namespaces: %w", err)
		}
		for _, namespace := range r.GetNamespaces() {
			h.namespaces[namespace.GetName()] = namespace.GetLabels()
		}
	}
	return h, nil
}

func (h highlight) matches(p *pod) bool {
	return h.selector.Matches(&selector.Labels{
		Name: p.name, Namespace: p.namespace, Group: p.group, Own: p.labels, OfNamespace: h.namespaces[p.namespace],
	})
}
