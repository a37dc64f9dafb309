package request

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
)

const (
	defaultPageSize = 1_000
	// maxPageBytes keeps a page within gRPC's default limit of 4 MiB.
	maxPageBytes = 2 << 20
	// maxPageVisits ends a page early when a filter rejects most objects.
	maxPageVisits = 100_000
)

// A Page is where a list resumes, and how much it returns.
type Page struct {
	Size int
	// revision is the first page's, which every later one repeats: a watch from
	// there misses nothing, whatever changed between pages.
	revision uint64
	resumed  bool
	// Namespace and Name are those of the first object.
	Namespace, Name string
}

type paged interface {
	GetPageSize() int32
	GetPageToken() string
}

// Page checks the request's page size and token.
func (c *Compiler) Page(r paged) Page {
	if r.GetPageSize() < 0 {
		c.Field("pageSize").Fail("cannot be negative")
	}
	pg := Page{Size: min(cmp.Or(int(r.GetPageSize()), defaultPageSize), meter.MaxObjects)}
	if r.GetPageToken() == "" {
		return pg
	}
	text, err := base64.RawURLEncoding.DecodeString(r.GetPageToken())
	parts := strings.Split(string(text), "/")
	if err == nil {
		pg.revision, err = strconv.ParseUint(parts[0], 10, 64)
	}
	if err != nil || len(parts) != 3 {
		c.Field("pageToken").Fail("is not a nextPageToken; pass one unchanged, or none to start over")
		return pg
	}
	pg.resumed, pg.Namespace, pg.Name = true, parts[1], parts[2]
	return pg
}

// A Listing says how to list one kind of object.
type Listing[T any, M proto.Message] struct {
	// Objects starts at or after the page's first object, in order.
	Objects iter.Seq[T]
	Key     func(T) (namespace, name string)
	Keep    func(T) bool // nil keeps all
	View    func(T) M
}

// Read returns one page, and the token of the next if there is one.
func (l Listing[T, M]) Read(s *placement.State, pg Page) (items []M, nextToken string, revision uint64) {
	if revision = s.Revision(); pg.resumed {
		revision = pg.revision
	}
	bytes, visits, wording := 0, 0, meter.ForWording(s.Work)
	for object := range l.Objects {
		kept := l.Keep == nil || l.Keep(object)
		if visits++; visits > maxPageVisits || kept && (len(items) == pg.Size || bytes > maxPageBytes || wording.Spent()) {
			namespace, name := l.Key(object)
			return items, base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d/%s/%s", revision, namespace, name)), revision
		}
		if kept {
			item := l.View(object)
			items, bytes = append(items, item), bytes+proto.Size(item)
		}
	}
	return items, "", revision
}

// Pods returns an ordered superset of the page's pods. A few matches are
// found through an index and sorted. Many are picked out of all pods, since
// sorting them for every page would make a whole list quadratic.
func (pg Page) Pods(s *placement.State, node string, pods selector.Selector, phase placement.Phase) iter.Seq[*placement.Pod] {
	few := s.Nodes.PodsOn(node)
	if node == "" {
		var all bool
		if few, all = selectAtMost(s, pods, phase, 2*pg.Size); !all {
			return s.Pods.From(pg.Namespace, pg.Name)
		}
	}
	start, _ := slices.BinarySearchFunc(few, &placement.Pod{PodRecord: placement.PodRecord{Namespace: pg.Namespace, Name: pg.Name}}, placement.ComparePods)
	return slices.Values(few[start:])
}

// selectAtMost returns matching pods by name, and whether they are all there are. If
// they are not, it is chance which they are.
func selectAtMost(s *placement.State, pods selector.Selector, phase placement.Phase, limit int) (found []*placement.Pod, all bool) {
	all = true
	for p := range s.Pods.Select(pods, phase) {
		if len(found) == limit {
			all = false
			break
		}
		found = append(found, p)
	}
	slices.SortFunc(found, placement.ComparePods)
	return found, all
}
