package native

import (
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DecodePlan returns the moves of a RebalanceResponse. Problems are reported to s.
func DecodePlan(s document.Scope, n *document.Node) ([]*v1.Move, document.Origin) {
	plan, d := &v1.RebalanceResponse{}, decoder{document.NewOrigin(s, n.Line)}
	if n.Kind != document.Map || n.Get("kind") != nil {
		s.Errorf(n.Line, "this is not a plan; save one with 'schedctl rebalance -o yaml'")
		return nil, d.Origin
	}
	// Each move is checked against the present, so the revision has no bearing.
	rest := *n
	rest.Fields = slices.DeleteFunc(slices.Clone(n.Fields), func(f document.Field) bool { return f.Key == "revision" })
	d.message(&rest, "", plan.ProtoReflect())
	return plan.Moves, d.Origin
}
