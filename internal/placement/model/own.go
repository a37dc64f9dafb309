package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Own is the compiled labels and node selector that one pod has beyond a spec that
// others share. It never changes, and nil stands for none.
type Own struct {
	Object *v1.Own
	nodes  selector.Selector
	key    string // equal for equal ones
}

// Message returns nil for none.
func (o *Own) Message() *v1.Own {
	if o == nil {
		return nil
	}
	return o.Object
}

// Equal reports whether two differ at most in spelling.
func (o *Own) Equal(other *Own) bool {
	return o == other || o != nil && other != nil && o.key == other.key
}

// CompileOwn prepares a pod's own part for the state, which keeps the message. It
// returns nil for an empty one.
func CompileOwn(object *v1.Own) (*Own, error) {
	if len(object.GetLabels()) == 0 && blank(object.GetNodes()) {
		return nil, nil
	}
	var c compiler
	own := &Own{Object: object, nodes: c.parse(object.GetNodes())}
	key := strconv.AppendQuote(nil, own.nodes.String())
	for _, label := range slices.Sorted(maps.Keys(object.GetLabels())) {
		key = fmt.Appendf(key, "%q%q", label, object.GetLabels()[label])
	}
	own.key = string(key)
	return own, c.err
}

// A variant is what sets one pod's spec apart from the one that it shares. Selectors
// see only the sum of the labels, so no rule needs to know of it.
type variant struct {
	shared *Spec // nil in a spec that is no variant
	own    *Own
	key    string // equal for equal variants of one spec
}

func SplitNumber(name string) (prefix string, number int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	digits := name[dash+1:]
	if dash < 0 || digits == "" || digits[0] == '0' && digits != "0" || digits[0] > '9' {
		return prefix, 0, false
	}
	number, err := strconv.Atoi(digits)
	return name[:dash], number, err == nil
}
