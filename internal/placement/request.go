package placement

import (
	"github.com/tidwall/btree"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A Request is a write that has run, kept so that a retry does not run it again.
type Request struct {
	Stamp
	Object *storagev1.Request
}

func (r *Request) size() int { return len(r.Object.GetRequestId()) + len(r.Object.GetResponse()) }

// A RequestTable holds the latest writes that had a request id. No decision reads it. It is
// in the state so that a write and the memory of it are committed, or lost, together.
type RequestTable struct {
	byRequestID map[string]*Request
	byAge       btree.Map[uint64, *Request]
	bytes       int
}

// Get returns the remembered request with an id, or nil.
func (t *RequestTable) Get(requestID string) *Request { return t.byRequestID[requestID] }

func (t *RequestTable) replace(before, after *Request) {
	if before != nil {
		delete(t.byRequestID, before.Object.GetRequestId())
		t.byAge.Delete(before.ID)
		t.bytes -= before.size()
	}
	if after != nil {
		t.byRequestID[after.Object.GetRequestId()] = after
		t.byAge.Set(after.ID, after)
		t.bytes += after.size()
	}
}
