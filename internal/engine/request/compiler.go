// Package request checks and compiles what callers send.
//
// That takes two steps. A Compiler needs no state, so it runs outside the state's lock and
// in parallel with others. What it returns never changes afterwards, so a request can be
// run again if its batch is lost. The functions that take a State then look up what the
// request names, and find the faults that only the state can show.
//
// Nothing here changes a state or a request. Errors are *apierror.Error, and name the field.
package request

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// MaxBytes is the largest request. It must fit one log entry.
const MaxBytes = 8 << 20

// A Compiler checks and compiles the parts of one request, and gathers their faults. What
// its methods return may be used only if Err is nil in the end.
type Compiler struct {
	validate.Report
	// Cache must be set if the request has pod specs.
	Cache *SpecCache

	// specs has each distinct spec; nil if it is invalid.
	specs map[specKey]*checkedSpec
	// specOf has the same by message.
	specOf map[*v1.PodSpec]*checkedSpec
}

// CheckSize refuses a request that has too many objects, or too many bytes.
func CheckSize(message proto.Message, size int) error {
	m, objects := message.ProtoReflect(), 0
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		if field := fields.Get(i); field.IsList() {
			objects += m.Get(field).List().Len()
		}
	}
	if objects > meter.MaxObjects {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d objects and the most is %d; split it", objects, meter.MaxObjects)
	}
	if size > MaxBytes {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d bytes and the most is %d; split it", size, MaxBytes)
	}
	return nil
}

// Compile checks an object and, if it is valid, compiles it.
func Compile[T any](c *Compiler, f validate.Field, check func(), compile func() (*T, error)) *T {
	faults := c.Faults()
	if check(); c.Faults() > faults {
		return nil
	}
	result, err := compile()
	if err != nil {
		f.Fail("%v", err)
		return nil
	}
	return result
}

// EachNamed checks the objects of a list, and that their names differ.
func EachNamed[T interface{ GetName() string }](list validate.Field, objects []T, check func(validate.Field, T)) {
	seen := validate.Unique{}
	for i, object := range objects {
		check(list.Index(i), object)
		seen.Check(list, i, object.GetName())
	}
}

// Names checks a list of distinct names.
func (c *Compiler) Names(list validate.Field, names []string) {
	seen := validate.Unique{}
	for i, name := range names {
		validate.Name(list.Index(i), name)
		seen.Check(list, i, name)
	}
}

// NamespaceOf returns the namespace that a message names, or else the default one.
func NamespaceOf(object interface{ GetNamespace() string }) string {
	return cmp.Or(object.GetNamespace(), view.DefaultNamespace)
}

// Refuse returns an error about one field.
func Refuse(reason v1.ErrorReason, field, format string, args ...any) error {
	return apierror.Fields(reason, apierror.Violation{Field: field, Description: fmt.Sprintf(format, args...)})
}
