// Package shallow copies protobuf messages without what they refer to.
package shallow

import (
	"reflect"

	"google.golang.org/protobuf/proto"
)

// Copy returns a message whose fields can be set without changing the original, which may be
// nil. It shares all that the original's fields point to.
func Copy[M proto.Message](message M) M {
	from := reflect.ValueOf(message)
	to := reflect.New(from.Type().Elem())
	// Protobuf's own reflection takes ten times as long. What is not exported is the library's state.
	for i := 0; !from.IsNil() && i < to.Elem().NumField(); i++ {
		if field := to.Elem().Field(i); field.CanSet() {
			field.Set(from.Elem().Field(i))
		}
	}
	return to.Interface().(M)
}
