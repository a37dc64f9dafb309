// Package denylist keeps the list of certificates that a cluster has shut out.
//
// A list is part of a committed record, and is read without a lock. So it never changes:
// each function returns a new one.
package denylist

import (
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Max is how many entries callers may bring a list to. Each change stores the whole of it.
const Max = 1000

// A List is sorted by certificate id, and has each once.
type List []*v1.Denial

func (l List) search(id string) (int, bool) {
	return slices.BinarySearchFunc(l, id, func(d *v1.Denial, id string) int { return strings.Compare(d.GetCertificateId(), id) })
}

// Find returns a certificate's entry, or nil.
func (l List) Find(id string) *v1.Denial {
	if i, found := l.search(id); found {
		return l[i]
	}
	return nil
}

// Has reports whether a certificate is on the list.
func (l List) Has(id string) bool { return l.Find(id) != nil }

// Same reports whether two lists deny the same certificates.
func (l List) Same(other List) bool {
	if len(l) > 0 && len(l) == len(other) && &l[0] == &other[0] {
		return true // as after nearly every entry of the log
	}
	return slices.EqualFunc(l, other, func(a, b *v1.Denial) bool { return a.GetCertificateId() == b.GetCertificateId() })
}

// With adds the entries of the certificates that the list lacks.
func (l List) With(more ...*v1.Denial) List {
	l = slices.Clone(l)
	for _, d := range more {
		if i, found := l.search(d.GetCertificateId()); !found {
			l = slices.Insert(l, i, d)
		}
	}
	return l
}

// Without drops a certificate's entry.
func (l List) Without(id string) List {
	return slices.DeleteFunc(slices.Clone(l), func(d *v1.Denial) bool { return d.GetCertificateId() == id })
}

// Unexpired drops the entries that no longer keep anybody out.
func (l List) Unexpired(now time.Time) List {
	return slices.DeleteFunc(slices.Clone(l), func(d *v1.Denial) bool { return Expired(d, now) })
}

// Expired reports whether an entry's certificate has.
func Expired(d *v1.Denial, now time.Time) bool {
	id, err := access.ParseCertificateID(d.GetCertificateId())
	return err == nil && id.Expired(now)
}
