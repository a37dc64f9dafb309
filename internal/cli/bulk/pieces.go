package bulk

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/located"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxPieceBytes leaves room in a request for its id and its options.
const maxPieceBytes = engine.MaxRequestBytes - 1024

// An Item is one object of a command's input.
type Item struct {
	list  string
	index int
	bytes int // as a field of a request
	// followers counts the next items that go in this one's request, if one can hold them.
	followers int
	// needs is an earlier item that is sent again if this one goes in a later request.
	needs *Item
}

// Items returns an item for each of objects, which go in the named list of a request.
func Items[M proto.Message](list string, objects []M) []Item {
	all := make([]Item, len(objects))
	for i, m := range objects {
		all[i] = Item{list: list, index: i, bytes: 1 + protowire.SizeBytes(proto.Size(m))}
	}
	return all
}

// podItems is Items for pods. It measures a spec once for all the replicas in a row that share it.
func podItems(pods []*v1.Pod) []Item {
	all := make([]Item, len(pods))
	var spec *v1.PodSpec
	specBytes := 0
	for i, pod := range pods {
		if pod.Spec != spec {
			spec, specBytes = pod.Spec, proto.Size(&v1.Pod{Spec: pod.Spec})
		}
		rest := shallow.Copy(pod)
		rest.Spec = nil
		all[i] = Item{list: object.Pods, index: i, bytes: 1 + protowire.SizeBytes(proto.Size(rest)+specBytes)}
	}
	return all
}

// NameItems is Items for a list of names.
func NameItems(list string, names []string) []Item {
	all := make([]Item, len(names))
	for i, name := range names {
		all[i] = Item{list: list, index: i, bytes: 1 + protowire.SizeBytes(len(name))}
	}
	return all
}

// A Piece is the part of the input that goes in one request. For each list it
// holds the input's index of each of the request's objects.
type Piece map[string][]int

// Size counts the objects.
func (p Piece) Size() (objects int) {
	for _, indexes := range p {
		objects += len(indexes)
	}
	return objects
}

// Split cuts the input, in order, into as few requests as the server allows.
// An object that is too large by itself gets its own, for validation to refuse.
func Split(input []Item, maxObjects int) []Piece {
	var pieces []Piece
	objects, bytes := 0, 0
	add := func(it Item) {
		last := pieces[len(pieces)-1]
		last[it.list] = append(last[it.list], it.index)
		objects, bytes = objects+1, bytes+it.bytes
	}
	for i, it := range input {
		needed := 0
		for _, it := range input[i : i+1+it.followers] {
			needed += it.bytes
		}
		if pieces == nil || objects+1+it.followers > maxObjects || bytes+needed > maxPieceBytes {
			if pieces, objects, bytes = append(pieces, Piece{}), 0, 0; it.needs != nil {
				add(*it.needs)
			}
		}
		add(it)
	}
	return pieces
}

// Pick returns the part of one of the input's lists that a piece has.
func Pick[T any](all []T, indexes []int) []T {
	return object.Map(indexes, func(i int) T { return all[i] })
}

var listElement = regexp.MustCompile(`(?s)^(\w+)\[([0-9]+)\](.*)$`)

// inInput turns a path into the piece's request into a path into the input.
func (p Piece) inInput(field string) string {
	parts := listElement.FindStringSubmatch(field)
	if parts == nil {
		return field
	}
	list, rest := parts[1], parts[3]
	i, err := strconv.Atoi(parts[2])
	if err != nil || i >= len(p[list]) {
		return field
	}
	return fmt.Sprintf("%s[%d]%s", list, p[list][i], rest)
}

// Locator adapts a locator of the input to the piece's request.
func (p Piece) Locator(where locate.Locator) locate.Locator {
	return func(field string) located.Text { return where(p.inInput(field)) }
}

// withWarnings is a response that can have warnings.
type withWarnings interface {
	proto.Message
	GetWarnings() []*v1.Warning
}

// Join merges the response to the piece's request into joined, with warnings that speak of the input.
func (p Piece) Join(joined, response withWarnings) {
	for _, w := range response.GetWarnings() {
		w.Field = p.inInput(w.Field)
	}
	proto.Merge(joined, response)
}

// contents returns a summary such as "2 profiles, 9998 nodes".
func contents(pieces ...Piece) string {
	var parts []string
	for _, list := range []string{object.Namespaces, object.Profiles, object.Nodes, object.Groups, object.Pods} {
		n := 0
		for _, p := range pieces {
			n += len(p[list])
		}
		if n > 0 {
			parts = append(parts, output.Count(n, strings.TrimSuffix(list, "s")))
		}
	}
	return strings.Join(parts, ", ")
}

// Summary returns a count such as "2 profiles, 9998 nodes", or "" for an empty bundle.
func Summary(b *manifest.Bundle) string {
	return contents(Piece{
		object.Namespaces: make([]int, len(b.Namespaces)), object.Profiles: make([]int, len(b.Profiles)), object.Nodes: make([]int, len(b.Nodes)),
		object.Groups: make([]int, len(b.Groups)), object.Pods: make([]int, len(b.Pods)),
	})
}

// OtherThanWorkloads is Summary for what is neither a pod nor a group.
func OtherThanWorkloads(b *manifest.Bundle) string {
	return Summary(&manifest.Bundle{Namespaces: b.Namespaces, Profiles: b.Profiles, Nodes: b.Nodes})
}

// NeedsOneRequest refuses a flag whose answer would be wrong in pieces, because
// one request cannot see what an earlier one only pretended to do or left out.
func NeedsOneRequest(flag string, pieces []Piece) error {
	return exit.Usagef("%s needs the whole input in one request, but %s would take %d", flag, contents(pieces...), len(pieces)).
		Advise("A request holds %d objects and %d MiB. Use less input, or leave out %s.", engine.MaxObjects, engine.MaxRequestBytes>>20, flag)
}

// ApplyPieces splits a bundle so that nothing is sent before what it depends on.
// A group goes in one request with its pods, since the server would otherwise make pods for
// it, and take the first part of a dump's list for the whole. Groups that come without pods
// go after the adopted pods, so that they do not take the room of what already runs.
func ApplyPieces(b *manifest.Bundle) []Piece {
	members, beside := map[object.Key][]Item{}, map[object.Key][]Item{}
	given := map[object.Key]bool{}
	for _, g := range b.Groups {
		given[object.KeyOf(g)] = g.Name != ""
	}
	var adopted, joined, fresh, rest []Item
	for _, it := range InPlacingOrder(b.Pods) {
		pod := b.Pods[it.index]
		switch key := WorkloadOf(pod); {
		case given[key] && pod.Group != "":
			members[key] = append(members[key], it)
		case given[key]:
			beside[key] = append(beside[key], it)
		case pod.Adopt:
			adopted = append(adopted, it)
		default:
			rest = append(rest, it)
		}
	}
	for _, it := range Items(object.Groups, b.Groups) {
		key := object.KeyOf(b.Groups[it.index])
		if it.followers = len(beside[key]) + len(members[key]); it.followers == 0 {
			fresh = append(fresh, it)
			continue
		}
		// A pod can leave its group only in a request that has the group.
		for i := range beside[key] {
			beside[key][i].needs = &it
		}
		joined = append(append(append(joined, it), beside[key]...), members[key]...)
		delete(members, key)
		delete(beside, key)
	}
	return Split(slices.Concat(
		Items(object.Namespaces, b.Namespaces), Items(object.Profiles, b.Profiles), Items(object.Nodes, b.Nodes),
		adopted, joined, fresh, rest,
	), engine.MaxObjects)
}

// WorkloadOf returns the group that a pod is in, or that an import marked it as beside: a pod
// of the same workload that the group cannot have. The name is empty if there is none.
func WorkloadOf(pod *v1.Pod) object.Key {
	if pod.Group != "" {
		return object.NewKey(pod.Namespace, pod.Group)
	}
	return object.NewKey(pod.Namespace, pod.GetSpec().GetLabels()[kubernetes.BesideLabel])
}

// ApplyRequest returns the request for one piece of b.
func ApplyRequest(b *manifest.Bundle, p Piece) *v1.ApplyRequest {
	return &v1.ApplyRequest{
		Namespaces: Pick(b.Namespaces, p[object.Namespaces]),
		Profiles:   Pick(b.Profiles, p[object.Profiles]),
		Nodes:      Pick(b.Nodes, p[object.Nodes]),
		Groups:     Pick(b.Groups, p[object.Groups]),
		Pods:       Pick(b.Pods, p[object.Pods]),
	}
}

// Validate validates the requests that would apply b.
func Validate(b *manifest.Bundle) error {
	pieces := ApplyPieces(b)
	return checkAll(object.Map(pieces, func(p Piece) *v1.ApplyRequest { return ApplyRequest(b, p) }), pieces, b.Locate)
}

// InPlacingOrder orders pods as the server does within one request, so that
// splitting the input does not change who gets the room.
func InPlacingOrder(pods []*v1.Pod) []Item {
	ordered := podItems(pods)
	slices.SortStableFunc(ordered, func(x, y Item) int {
		p, q := pods[x.index], pods[y.index]
		return cmp.Or(
			order.TrueFirst(p.Adopt, q.Adopt),
			cmp.Compare(q.GetSpec().GetPriority(), p.GetSpec().GetPriority()),
			order.TrueFirst(p.Node != "", q.Node != ""),
		)
	})
	return ordered
}
