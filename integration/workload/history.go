package workload

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// ErrNotLinearizable matches the error of a history that no order of its calls explains.
var ErrNotLinearizable = errors.New("the history is not linearizable")

var (
	errUndecided = errors.New("the checker ran out of time, which is not a pass")
	errInvariant = errors.New("an invariant is broken")
)

// A call is a request that was answered, or a write whose outcome is unknown.
// Calls that were said to have had no effect are not kept, so if one had an
// effect after all, nothing in the history explains it.
type call struct {
	request
	reply
	caller         int
	sent, answered time.Duration
}

type history []call

// never is when a call with an unknown outcome returns.
const never = math.MaxInt64

// check gives Porcupine the timeout for each namespace.
func (h history) check(timeout time.Duration) error {
	namespaces := map[string]history{}
	for _, c := range h {
		namespaces[c.namespace] = append(namespaces[c.namespace], c)
	}
	errs := []error{h.checkInvariants()}
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		operations := namespaces[name].operations()
		switch porcupine.CheckOperationsTimeout(model, operations, timeout) {
		case porcupine.Illegal:
			errs = append(errs, fmt.Errorf("namespace %s: %w%s", name, ErrNotLinearizable, describeViolation(operations, timeout)))
		case porcupine.Unknown:
			errs = append(errs, fmt.Errorf("namespace %s: %w", name, errUndecided))
		}
	}
	return errors.Join(errs...)
}

// operations turns one namespace's calls into Porcupine's. Those with unknown
// outcomes never return.
//
// Each of those doubles the search, so the ones that cannot have mattered are
// left out. That is one of the orders that Porcupine could have chosen, with
// them last, so it can never make a bad history pass.
func (h history) operations() []porcupine.Operation {
	seen, released := map[string]pod{}, map[string]bool{}
	for _, c := range h {
		for _, p := range c.pods {
			if c.verb == release {
				released[p.name] = true
			} else {
				seen[p.name] = p
			}
		}
	}
	var operations []porcupine.Operation
	for _, c := range h.bySending() {
		switch p, wasSeen := seen[c.name]; {
		case c.verb == staleList:
			continue
		case !c.unknown:
		case c.verb == place && wasSeen:
			// Callers release only what they have seen, and a history ends with a
			// list, so every pod that was ever placed is seen.
			c.pods, c.answered = []pod{p}, never
		case c.verb == release && !released[c.name]:
			// The earliest can do all that a later one could.
			released[c.name], c.answered = true, never
		default:
			continue
		}
		operations = append(operations, porcupine.Operation{
			ClientId: c.caller, Input: c.request, Output: c.reply, Call: int64(c.sent), Return: int64(c.answered), Metadata: len(operations),
		})
	}
	return operations
}

// describeViolation shows how the longest legal order ends, and the call that cannot follow.
func describeViolation(operations []porcupine.Operation, timeout time.Duration) string {
	_, info := porcupine.CheckOperationsVerbose(model, operations, timeout)
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	ordered := map[any]bool{}
	for _, o := range longest {
		ordered[o.Metadata] = true
	}
	left := slices.DeleteFunc(slices.Clone(operations), func(o porcupine.Operation) bool { return ordered[o.Metadata] })
	stuck := slices.MinFunc(left, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })

	var text strings.Builder
	show := func(mark string, o porcupine.Operation) {
		until := "for ever"
		if o.Return != never {
			until = fmt.Sprintf("to %.3f s", time.Duration(o.Return).Seconds())
		}
		fmt.Fprintf(&text, "\n%10s %.3f s %s, caller %d: %s",
			mark, time.Duration(o.Call).Seconds(), until, o.ClientId, model.DescribeOperation(o.Input, o.Output))
	}
	for _, o := range longest[max(0, len(longest)-8):] {
		show("", o)
	}
	show("but then", stuck)
	return text.String()
}

// checkInvariants checks what holds across namespaces and for stale reads too:
// no list breaks a limit, a revision is one state on every member, and a uid is
// one pod.
func (h history) checkInvariants() error {
	type moment struct {
		namespace string
		revision  uint64
	}
	states, owners := map[moment][]pod{}, map[string]string{}
	for _, c := range h {
		for _, p := range c.pods {
			if owner, ok := owners[p.uid]; ok && owner != p.name {
				return fmt.Errorf("%w: %s and %s both have uid %s", errInvariant, owner, p.name, p.uid)
			}
			owners[p.uid] = p.name
		}
		if c.verb != list && c.verb != staleList {
			continue
		}
		for i, p := range c.pods {
			if !(world{pods: c.pods[:i]}).admits(p.node) {
				return fmt.Errorf("%w: %v is over a limit at revision %d", errInvariant, c.pods, c.revision)
			}
		}
		at := moment{c.namespace, c.revision}
		if other, ok := states[at]; ok && !slices.Equal(other, c.pods) {
			return fmt.Errorf("%w: revision %d is both %v and %v", errInvariant, c.revision, other, c.pods)
		}
		states[at] = c.pods
	}
	return nil
}

// write prints the calls, one a line, in the order in which they were sent.
func (h history) write(out io.Writer) error {
	lines := bufio.NewWriter(out)
	for _, c := range h.bySending() {
		fmt.Fprintf(lines, "%.6f %.6f caller %d %s %s\n",
			c.sent.Seconds(), c.answered.Seconds(), c.caller, c.namespace, model.DescribeOperation(c.request, c.reply))
	}
	return lines.Flush()
}

func (h history) bySending() history {
	return slices.SortedStableFunc(slices.Values(h), func(a, b call) int { return cmp.Compare(a.sent, b.sent) })
}
