package history

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The words that more than one place needs. docs/monitoring.md lists them all.
const (
	actionCreated    = "created"
	actionUpdated    = "updated"
	actionDeleted    = "deleted"
	actionLost       = "lost"
	actionPaused     = "paused"
	actionResumed    = "resumed"
	actionStalled    = "stalled"
	actionRolledBack = "rolled back"

	causeRequested = "requested"
)

// causeWords has "node lost" for CAUSE_NODE_LOST, and so on.
var causeWords = wordsOf(storagev1.Cause_name, "CAUSE_")

// wordsOf returns the names of an enum's values, by number. That of 0 is empty.
func wordsOf(names map[int32]string, prefix string) []string {
	words := make([]string, slices.Max(slices.Collect(maps.Keys(names)))+1)
	for number, name := range names {
		words[number] = strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, prefix), "_", " "))
	}
	words[0] = ""
	return words
}

// wordFor returns otherwise for 0, and for a value that only a newer version knows.
func wordFor[E ~int32](words []string, value E, otherwise string) string {
	if value <= 0 || int(value) >= len(words) {
		return otherwise
	}
	return words[value]
}

// A describer puts changes into words. It reads only what never changes of an object, so it
// needs no lock.
type describer struct {
	// emit must not keep the entry.
	emit func(*entry)
	e    entry
}

func (d *describer) begin(revision uint64, time int64, caller string) {
	d.e.revision, d.e.time, d.e.text[textCaller] = revision, time, caller
}

// about sets the object of the entries that follow.
func (d *describer) about(kind, namespace, name, group string) {
	t := &d.e.text
	t[textKind], t[textNamespace], t[textName], t[textGroup], t[textNode], d.e.generation = kind, namespace, name, group, "", 0
}

func (d *describer) say(action, cause, from, to string) {
	t := &d.e.text
	t[textAction], t[textCause], t[textFrom], t[textTo] = action, cause, from, to
	d.emit(&d.e)
}

func sides[P placement.Object](c placement.Change) (before, after P) {
	before, _ = c.Before.(P)
	after, _ = c.After.(P)
	return before, after
}

func (d *describer) change(c placement.Change) {
	switch subject := c.Subject().(type) {
	case *placement.Pod:
		d.about(kindPod, subject.Namespace, subject.Name, subject.Group)
		d.e.generation = subject.PresentGeneration()
		d.pod(c)
	case *placement.Task:
		d.about(kindTask, subject.Namespace, subject.Name, subject.Group)
		d.e.text[textNode], d.e.generation = subject.Node, subject.Generation
		d.task(c)
	case *placement.Group:
		d.about(kindGroup, subject.Namespace, subject.Name, "")
		d.group(c)
	case *placement.Node:
		d.about(kindNode, "", subject.Name(), "")
		d.node(c)
	case *placement.Profile:
		d.about(kindProfile, "", subject.Object.GetName(), "")
		d.edit(c)
	case *placement.Namespace:
		d.about(kindNamespace, "", subject.Object.GetName(), "")
		d.edit(c)
	case *placement.Control:
		d.about(kindCluster, "", "", "")
		d.control(c)
	}
}

func (d *describer) restore() {
	d.about(kindCluster, "", "", "")
	d.say("restored", causeRequested, "", "")
	d.say(actionPaused, "restored", "", "")
}

func (d *describer) edit(c placement.Change) {
	switch {
	case c.Before == nil:
		d.say(actionCreated, causeRequested, "", "")
	case c.After == nil:
		d.say(actionDeleted, causeRequested, "", "")
	default:
		d.say(actionUpdated, causeRequested, "", "")
	}
}

func (d *describer) node(c placement.Change) {
	before, after := sides[*placement.Node](c)
	if before == nil || after == nil {
		d.edit(c)
		return
	}
	a, b := before.Object, after.Object
	switch {
	case after.Lost() && !before.Lost():
		d.say(actionLost, "ttl ran out", "", "")
	case before.Lost() && !after.Lost():
		d.say("returned", "heard from", "", "")
	}
	switch was, is := a.GetCordoned() || a.GetDeclaredCordon(), b.GetCordoned() || b.GetDeclaredCordon(); {
	case is && !was:
		d.say("cordoned", causeRequested, "", "")
	case was && !is:
		d.say("uncordoned", causeRequested, "", "")
	}
	if fields := editedFields(a, b); fields != nil {
		d.say(actionUpdated, causeRequested, "", "new "+strings.Join(fields, ", "))
	}
}

// editedFields spares the protobuf library, which is slow to compare maps.
func editedFields(a, b *v1.Node) (fields []string) {
	note := func(field string, same bool) {
		if !same {
			fields = append(fields, field)
		}
	}
	note("labels", maps.Equal(a.GetLabels(), b.GetLabels()))
	note("annotations", maps.Equal(a.GetAnnotations(), b.GetAnnotations()))
	note("capacity", maps.Equal(a.GetCapacity(), b.GetCapacity()))
	note("taints", slices.EqualFunc(a.GetTaints(), b.GetTaints(), func(x, y *v1.Taint) bool { return proto.Equal(x, y) }))
	note("ttl", a.GetTtl().AsDuration() == b.GetTtl().AsDuration())
	note("address", a.GetAddress() == b.GetAddress())
	return fields
}

func (d *describer) control(c placement.Change) {
	var was *storagev1.Control
	before, after := sides[*placement.Control](c)
	if before != nil {
		was = before.Object
	}
	switch is := after.Object; {
	case is.GetPaused() && !was.GetPaused():
		d.say(actionPaused, causeRequested, "", "")
	case was.GetPaused() && !is.GetPaused():
		d.say(actionResumed, causeRequested, "", "")
	case is.GetBraked() && !was.GetBraked():
		d.say("braked", "nodes silent", "", "")
	case was.GetBraked() && !is.GetBraked() && d.e.text[textCaller] == "":
		d.say(actionResumed, "nodes returned", "", "")
	case was.GetBraked() && !is.GetBraked():
		d.say(actionResumed, causeRequested, "", "")
	}
	d.denials(was.GetDenials(), after.Object.GetDenials())
}

func (d *describer) denials(was, is denylist.List) {
	added := false
	for _, denial := range is {
		if id := denial.GetCertificateId(); !was.Has(id) {
			added = true
			d.about(kindCertificate, "", id, "")
			d.say("denied", causeRequested, "", "")
		}
	}
	for _, denial := range was {
		if id := denial.GetCertificateId(); !is.Has(id) {
			// Entries go with a denial only to make room for it.
			if d.about(kindCertificate, "", id, ""); added {
				d.say("forgotten", "expired", "", "")
			} else {
				d.say("allowed", causeRequested, "", "")
			}
		}
	}
}
