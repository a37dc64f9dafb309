package write

import (
	"fmt"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/view"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// conditions gathers the objects of a request that were read at one revision, and would
// overwrite a later one.
type conditions struct {
	// waived says that the request is forced.
	waived bool
	stale  []apierror.Violation
}

// check is for an object that exists and would change. given is 0 for no condition. stored
// is 0 for the built-in profile, which nobody has written.
func (c *conditions) check(field string, given, stored uint64) {
	if given != 0 && stored != 0 && given != stored && !c.waived && len(c.stale) < view.MaxWarnings {
		c.stale = append(c.stale, apierror.Violation{Field: field, Description: fmt.Sprintf(
			"this is a copy of revision %d, and the object has changed since, to %d; read it again and repeat the edit, or force it", given, stored)})
	}
}

func (c *conditions) err() error {
	if c.stale == nil {
		return nil
	}
	return apierror.Fields(v1.ErrorReason_ERROR_REASON_STALE_REVISION, c.stale...)
}

// revisionField is where an item of a request's list has its condition.
func revisionField(list string, i int) string { return fmt.Sprintf("%s[%d].status.revision", list, i) }

// checkRevision is for a condition that stands alone.
func checkRevision(field string, given, stored uint64) error {
	var c conditions
	c.check(field, given, stored)
	return c.err()
}
