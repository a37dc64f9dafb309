package history

import (
	"slices"
	"testing"

	"github.com/schedd-project/schedd/internal/denylist"
)

func TestAnEntryThatMakesRoomIsNotSaidToBeAllowed(t *testing.T) {
	var got []string
	d := describer{emit: func(e *entry) { got = append(got, e.text[textName]+" "+e.text[textAction]) }}
	before := denylist.List{{CertificateId: "expired"}, {CertificateId: "kept"}}
	after := denylist.List{{CertificateId: "kept"}, {CertificateId: "new"}}
	d.denials(before, after)
	d.denials(after, after.Without("kept"))
	if want := []string{"new denied", "expired forgotten", "kept allowed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
