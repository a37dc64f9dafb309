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
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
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

// ReadPage shows one page of the objects that keep accepts, or of all if that is nil, and
// returns the token of the next if there is one. objects starts at or after the page's
// first, in order.
func ReadPage[T placement.Object, M proto.Message](
	s *placement.State, pg Page, objects iter.Seq[T], keep func(T) bool, show func(T) M,
) (items []M, nextToken string, revision uint64) {
	if revision = s.Revision(); pg.resumed {
		revision = pg.revision
	}
	bytes, visits, allowance := 0, 0, meter.ForPage(s.Work)
	var sizes sizer
	for object := range objects {
		s.Work.Charge(1)
		kept := keep == nil || keep(object)
		if visits++; visits > maxPageVisits || visits > 1 && allowance.Spent() || kept && (len(items) == pg.Size || bytes > maxPageBytes) {
			namespace, name := placement.NameOf(object)
			return items, base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d/%s/%s", revision, namespace, name)), revision
		}
		if kept {
			item := show(object)
			items, bytes = append(items, item), bytes+sizes.of(item)
		}
	}
	return items, "", revision
}

// A sizer measures the items of a page. It measures the spec of a run of replicas only once,
// since that takes longer than all else that is done for a pod.
type sizer struct {
	spec     *v1.PodSpec
	specSize int
}

func (s *sizer) of(item proto.Message) int {
	pod, ok := item.(*v1.Pod)
	if !ok {
		return proto.Size(item)
	}
	if pod.Spec != s.spec {
		s.spec, s.specSize = pod.Spec, proto.Size(&v1.Pod{Spec: pod.Spec})
	}
	pod.Spec = nil
	size := proto.Size(pod) + s.specSize
	pod.Spec = s.spec
	return size
}

// Pods returns an ordered superset of the page's pods. A few matches are
// found through an index and sorted. Many are picked out of all pods, since
// sorting them for every page would make a whole list quadratic. So are those that the
// index is slow to find, since that walk can end a page anywhere.
func (pg Page) Pods(s *placement.State, node string, pods selector.Selector, phase placement.Phase) iter.Seq[*placement.Pod] {
	few := s.Nodes.PodsOn(node)
	if node == "" {
		found := meter.Briefly(s.Work, func() {
			for p := range s.Pods.Select(pods, phase) {
				if few = append(few, p); len(few) > 2*pg.Size {
					return
				}
			}
		})
		if !found || len(few) > 2*pg.Size {
			return s.Pods.From(pg.Namespace, pg.Name)
		}
		slices.SortFunc(few, placement.ComparePods)
	}
	start, _ := slices.BinarySearchFunc(few, &placement.Pod{PodRecord: placement.PodRecord{Namespace: pg.Namespace, Name: pg.Name}}, placement.ComparePods)
	return slices.Values(few[start:])
}
