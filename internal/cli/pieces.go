package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The lists of a request, by their JSON names.
const (
	listNamespaces = "namespaces"
	listProfiles   = "profiles"
	listNodes      = "nodes"
	listGroups     = "groups"
	listPods       = "pods"
)

// maxPieceBytes leaves room in a request for its id and its switches.
const maxPieceBytes = engine.MaxRequestBytes - 1024

// An item is one object of a command's input.
type item struct {
	list  string
	index int
	bytes int // as a field of a request
	// followers counts the next items that go in this one's request, if one can hold them.
	followers int
	// needs is an earlier item that is sent again if this one goes in a later request.
	needs *item
}

func items[M proto.Message](list string, objects []M) []item {
	all := make([]item, len(objects))
	for i, object := range objects {
		all[i] = item{list: list, index: i, bytes: 1 + protowire.SizeBytes(proto.Size(object))}
	}
	return all
}

func nameItems(list string, names []string) []item {
	all := make([]item, len(names))
	for i, name := range names {
		all[i] = item{list: list, index: i, bytes: 1 + protowire.SizeBytes(len(name))}
	}
	return all
}

// A piece is the part of the input that goes in one request. For each list it
// holds the input's index of each of the request's objects.
type piece map[string][]int

func (p piece) size() (objects int) {
	for _, indexes := range p {
		objects += len(indexes)
	}
	return objects
}

// split cuts the input, in order, into as few requests as the server allows.
// An object that is too large by itself gets its own, for validation to refuse.
func split(input []item, maxObjects int) []piece {
	var pieces []piece
	objects, bytes := 0, 0
	add := func(it item) {
		last := pieces[len(pieces)-1]
		last[it.list] = append(last[it.list], it.index)
		objects, bytes = objects+1, bytes+it.bytes
	}
	for i, it := range input {
		needed := 0
		for _, it := range input[i : i+1+it.followers] {
			needed += it.bytes
		}
		if pieces == nil || objects+1+it.followers > maxObjects || bytes+needed > maxPieceBytes {
			if pieces, objects, bytes = append(pieces, piece{}), 0, 0; it.needs != nil {
				add(*it.needs)
			}
		}
		add(it)
	}
	return pieces
}

func pick[T any](all []T, indexes []int) []T {
	picked := make([]T, len(indexes))
	for i, index := range indexes {
		picked[i] = all[index]
	}
	return picked
}

var listElement = regexp.MustCompile(`(?s)^(\w+)\[([0-9]+)\](.*)$`)

// inInput turns a path into the piece's request into a path into the input.
func (p piece) inInput(field string) string {
	parts := listElement.FindStringSubmatch(field)
	if parts == nil {
		return field
	}
	list, rest := parts[1], parts[3]
	i, err := strconv.Atoi(parts[2])
	if err != nil || i >= len(p[list]) {
		return field
	}
	return fmt.Sprintf("%s[%d]%s", list, p[list][i], rest)
}

// locator adapts a locator of the input to the piece's request.
func (p piece) locator(where locator) locator {
	return func(field string) string { return where(p.inInput(field)) }
}

// relocate makes the warnings about the piece's request speak of the input.
func (p piece) relocate(warnings []*v1.Warning) []*v1.Warning {
	for _, w := range warnings {
		w.Field = p.inInput(w.Field)
	}
	return warnings
}

// contents returns a summary such as "2 profiles, 9998 nodes".
func contents(pieces ...piece) string {
	var parts []string
	for _, list := range []string{listNamespaces, listProfiles, listNodes, listGroups, listPods} {
		n := 0
		for _, p := range pieces {
			n += len(p[list])
		}
		if n > 0 {
			parts = append(parts, counted(n, strings.TrimSuffix(list, "s")))
		}
	}
	return strings.Join(parts, ", ")
}

// A bulkWrite is a write that may take several requests.
type bulkWrite[Request, Response proto.Message] struct {
	pieces  []piece
	where   locator
	request func(n int, p piece) Request
	method  method[Request, Response]
	before  func() error // if set, runs once the input is known to be valid
	// again, if set, says whether a request that failed with err is worth sending again.
	again  func(request Request, where locator, err error) (bool, error)
	answer func(p piece, response Response)
	after  func(response Response) error // if set, follows each answer
}

// send validates every request, and only then sends them in order.
func (w bulkWrite[Request, Response]) send(ctx context.Context, a *app) error {
	requests := make([]Request, len(w.pieces))
	var problems []string
	for n, p := range w.pieces {
		if len(w.pieces) > 1 {
			a.progress(fmt.Sprintf("checking request %d of %d", n+1, len(w.pieces)))
		}
		requests[n] = w.request(n, p)
		problems = append(problems, validate(requests[n], p.locator(w.where))...)
	}
	a.progress("")
	if err := badInput(problems); err != nil {
		return err
	}
	if w.before != nil {
		if err := w.before(); err != nil {
			return err
		}
	}

	for n, p := range w.pieces {
		response, err := w.sendOne(ctx, a, requests[n], p.locator(w.where))
		if err != nil && n > 0 {
			return w.stoppedAt(n, asFailure(err))
		}
		if err != nil {
			return err
		}
		if w.answer(p, response); w.after != nil {
			if err := w.after(response); err != nil {
				return asFailure(err).advise("Only part of the input took effect. It is safe to run the command again.")
			}
		}
		if len(w.pieces) > 1 {
			a.notef("request %d of %d done: %s", n+1, len(w.pieces), contents(p))
		}
	}
	return nil
}

func (w bulkWrite[Request, Response]) sendOne(ctx context.Context, a *app, request Request, where locator) (Response, error) {
	for start := time.Now(); ; {
		response, err := send(ctx, a, w.method, request, where)
		if err == nil || w.again == nil || time.Since(start) > a.timeout {
			return response, err
		}
		if again, whyNot := w.again(request, where, err); !again {
			return response, cmp.Or(whyNot, err)
		}
	}
}

func (w bulkWrite[Request, Response]) stoppedAt(n int, f *failure) error {
	f = f.advise("Request %d of %d failed, so only part of the input took effect.", n+1, len(w.pieces)).
		advise("  done:      %s", contents(w.pieces[:n]...)).
		advise("  failed:    %s", contents(w.pieces[n]))
	if rest := w.pieces[n+1:]; len(rest) > 0 {
		f = f.advise("  not sent:  %s", contents(rest...))
	}
	return f.advise("It is safe to run the command again: what is done stays as it is.")
}

// needsOneRequest refuses a flag whose answer would be wrong in pieces, because
// one request cannot see what an earlier one only pretended to do or left out.
func needsOneRequest(flag string, pieces []piece) error {
	return usagef("%s needs the whole input in one request, but %s would take %d", flag, contents(pieces...), len(pieces)).
		advise("A request holds %d objects and %d MiB. Use less input, or leave out %s.", engine.MaxObjects, engine.MaxRequestBytes>>20, flag)
}
