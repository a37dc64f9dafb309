package engine

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
)

const (
	defaultPageSize = 1_000
	// maxPageBytes keeps a page within gRPC's default limit of 4 MiB.
	maxPageBytes = 2 << 20
	// maxPageVisits ends a page early when a filter rejects most objects.
	maxPageVisits = 100_000
)

// A page is where a list resumes, and how much it returns.
type page struct {
	size int
	// revision is the first page's, which every later one repeats: a watch from
	// there misses nothing, whatever changed between pages.
	revision        uint64
	resumed         bool
	namespace, name string
}

type paged interface {
	GetPageSize() int32
	GetPageToken() string
}

func (p *preparation) page(r paged) page {
	if r.GetPageSize() < 0 {
		p.Field("pageSize").Fail("cannot be negative")
	}
	pg := page{size: min(cmp.Or(int(r.GetPageSize()), defaultPageSize), MaxObjects)}
	if r.GetPageToken() == "" {
		return pg
	}
	text, err := base64.RawURLEncoding.DecodeString(r.GetPageToken())
	parts := strings.Split(string(text), "/")
	if err == nil {
		pg.revision, err = strconv.ParseUint(parts[0], 10, 64)
	}
	if err != nil || len(parts) != 3 {
		p.Field("pageToken").Fail("is not a nextPageToken; pass one unchanged, or none to start over")
		return pg
	}
	pg.resumed, pg.namespace, pg.name = true, parts[1], parts[2]
	return pg
}

// A listing says how to list one kind of object.
type listing[T any, M proto.Message] struct {
	// objects starts at or after the page's first object, in order.
	objects iter.Seq[T]
	key     func(T) (namespace, name string)
	keep    func(T) bool
	view    func(T) M
}

func (l listing[T, M]) read(s *placement.State, pg page) (items []M, nextToken string, revision uint64) {
	if revision = s.Revision(); pg.resumed {
		revision = pg.revision
	}
	bytes, visits, wording := 0, 0, allowanceOf(s)
	for object := range l.objects {
		kept := l.keep == nil || l.keep(object)
		if visits++; visits > maxPageVisits || kept && (len(items) == pg.size || bytes > maxPageBytes || wording.past(maxWordingToil)) {
			namespace, name := l.key(object)
			return items, base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d/%s/%s", revision, namespace, name)), revision
		}
		if kept {
			item := l.view(object)
			items, bytes = append(items, item), bytes+proto.Size(item)
		}
	}
	return items, "", revision
}
