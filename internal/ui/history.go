package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A history is the latest that has happened to a node, pod or group.
type history struct {
	Entries []message `json:"entries"` // newest first
	Earlier bool      `json:"earlier"` // there may be more before them
	Gaps    bool      `json:"gaps"`    // the member lacks some of the time that they cover
}

// lookBack is how far back history is read, in turn, until there is enough. A member
// reads it oldest first, so the end of a week of it is costly to reach. 0 is all.
var lookBack = []time.Duration{time.Minute, time.Hour, 24 * time.Hour, 0}

func (d *dashboard) readHistory(ctx context.Context, query url.Values) (*history, error) {
	kind, namespaces := query.Get("kind"), []string{query.Get("namespace")}
	if kind == "" {
		return nil, status.Error(codes.InvalidArgument, "give the kind of object: Node, Pod or Group")
	}
	if kind == "Node" && d.Namespaces != nil {
		namespaces = d.Namespaces // a writer may read only what its own pods did there
	}
	h := &history{}
	for _, span := range lookBack {
		var entries []*v1.HistoryEntry
		h.Gaps = false
		for _, namespace := range namespaces {
			request := &v1.HistoryRequest{Kind: kind, Namespace: namespace, Name: query.Get("name"), PageSize: 10_000}
			if span > 0 {
				request.Since = timestamppb.New(time.Now().Add(-span))
			}
			latest, gaps, err := d.latestEntries(ctx, request)
			if err != nil {
				return nil, err
			}
			entries, h.Gaps = append(entries, latest...), h.Gaps || gaps
		}
		slices.SortStableFunc(entries, func(a, b *v1.HistoryEntry) int { return cmp.Compare(a.GetRevision(), b.GetRevision()) })
		slices.Reverse(entries)
		if h.Entries, h.Earlier = messages(first(entries, maxRows)), len(entries) > maxRows; h.Earlier {
			break
		}
	}
	return h, nil
}

// latestEntries returns one more than a list shows, if there are so many.
func (d *dashboard) latestEntries(ctx context.Context, request *v1.HistoryRequest) (entries []*v1.HistoryEntry, gaps bool, _ error) {
	for {
		page, err := d.Cluster.History(ctx, request)
		if err != nil {
			return nil, false, err
		}
		entries, gaps = append(entries, page.GetEntries()...), gaps || len(page.GetGaps()) > 0
		entries = entries[max(0, len(entries)-maxRows-1):]
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return entries, gaps, nil
		}
	}
}
