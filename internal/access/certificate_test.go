package access

import (
	"strings"
	"testing"
	"time"
)

func TestACertificateIDHasOneSpelling(t *testing.T) {
	// It is the next day in UTC.
	expires := time.Date(2030, 1, 31, 23, 30, 0, 0, time.FixedZone("", -3600))
	// Ids are stored, so this one must never change. The hash is the start of the SHA-256 of "abc".
	const want = "writer:ci:7:2030-02-01:ba7816bf8f01cfea414140de5dae2223"
	if got := NewCertificateID(Identity{Role: Writer, Name: "ci:7", Namespaces: []string{"a"}}, expires, []byte("abc")).String(); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	id, err := ParseCertificateID(want)
	if err != nil || id.String() != want || id.Holder.String() != "writer ci:7" {
		t.Errorf("parsed as %+v, %v", id, err)
	}
	if id.Expired(expires) || !id.Expired(expires.Add(24*time.Hour)) {
		t.Error("it does not expire at the end of its last day")
	}
	for _, bad := range []string{
		"", "pki/ci.crt", want[:len(want)-1], want + "0", want + "\n", " " + want, strings.ToUpper(want), strings.Replace(want, "ba78", "BA78", 1),
		strings.Replace(want, "writer", "writr", 1), strings.Replace(want, "ci:7", "c i", 1), strings.Replace(want, "ci:7", strings.Repeat("x", 1000), 1),
		strings.Replace(want, "02-01", "02-30", 1), strings.Replace(want, "02-01", "2-001", 1),
	} {
		if _, err := ParseCertificateID(bad); err == nil || len(err.Error()) > 250 {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}
