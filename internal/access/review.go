package access

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/validate"
)

// maxFaults is more than an error has room for.
const maxFaults = 100

// A review gathers what one request asks that its caller may not.
type review struct {
	Identity
	faults []apierror.Violation
	// invalid has what cannot be judged, since it makes no sense.
	invalid validate.Report
	// confined has the verdict on each selector, since many pods share few.
	confined map[scopedSelector]bool
}

// A check reviews the request of one call.
type check func(*review, proto.Message)

// on makes a check of a function that takes its request's type.
func on[R any](inspect func(*review, R)) check {
	return func(r *review, request proto.Message) { inspect(r, request.(R)) }
}

func anyRequest(*review, proto.Message) {}

func (r *review) field(name string) validate.Field { return r.invalid.Field(name) }

// deny says of a field what the caller "may" or "may not" do.
func (r *review) deny(f validate.Field, format string, args ...any) {
	if len(r.faults) < maxFaults {
		r.faults = append(r.faults, apierror.Violation{Field: f.String(), Description: r.String() + " " + fmt.Sprintf(format, args...)})
	}
}

// none denies a list of objects that the caller may not change.
func (r *review) none(list string, length int) {
	if length > 0 {
		r.deny(r.field(list).Index(0), "may not change %s; that takes the role admin", list)
	}
}

func (r *review) noForce(force bool) {
	if force {
		r.deny(r.field("force"), "may not force a change; that takes the role admin")
	}
}
