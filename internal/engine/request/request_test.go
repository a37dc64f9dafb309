package request

import (
	"encoding/base64"
	"testing"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/testing/fixture"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestACacheSharesSpecsOnlyWithItsOwnUsers(t *testing.T) {
	compile := func(cache *SpecCache, object *v1.PodSpec) *model.Spec {
		c := Compiler{Cache: cache}
		return c.Spec(c.Field("spec"), object, validate.BarePod)
	}
	var cache, other SpecCache
	object := fixture.CPU("1")
	first := compile(&cache, object)
	// A caller may reuse its message.
	object.Requests["cpu"] = "2"
	if again := compile(&cache, fixture.CPU("1")); again != first || again.Object.GetRequests()["cpu"] != "1" {
		t.Errorf("the same spec again is %v, and shared: %t", again.Object, again == first)
	}
	if compile(&other, fixture.CPU("1")) == first {
		t.Error("another cache has it too")
	}
}

func TestSpecsDifferByMoreThanSpelling(t *testing.T) {
	c := fixture.New(t)
	for _, tc := range []struct {
		a, b *v1.PodSpec
		want string
	}{
		{fixture.CPU("1"), fixture.CPU("1000m"), ""},
		{fixture.CPU("1"), fixture.CPU("1001m"), "requests"},
		{&v1.PodSpec{Nodes: "a=1, b=2"}, &v1.PodSpec{Nodes: "b=2,a=1", Profile: "default"}, ""},
		{&v1.PodSpec{Spreads: []*v1.Spread{{Pods: "a"}}}, &v1.PodSpec{Spreads: []*v1.Spread{{Pods: "a", MaxSkew: new(int32(1))}}}, ""},
		{&v1.PodSpec{Spreads: []*v1.Spread{{Pods: "a"}}}, &v1.PodSpec{Spreads: []*v1.Spread{{Pods: "a", MaxSkew: new(int32(2))}}}, "spreads"},
	} {
		if got := SpecDifference(c.Spec(tc.a), c.Spec(tc.b)); got != tc.want {
			t.Errorf("%v and %v differ in %q, want %q", tc.a, tc.b, got, tc.want)
		}
	}
}

func TestAFingerprintIgnoresOnlyTheExpectedRevision(t *testing.T) {
	of := func(ref *v1.GroupRef) uint64 { return new(Compiler).Fingerprint(&v1.ScaleRequest{Group: ref}) }
	plain := of(&v1.GroupRef{Name: "a"})
	if of(&v1.GroupRef{Name: "a", Revision: 7}) != plain || of(&v1.GroupRef{Name: "b"}) == plain || of(&v1.GroupRef{Namespace: "a"}) == plain {
		t.Error("the fingerprint follows the revision, or misses a name or the field that has it")
	}
}

func TestAPageTokenThatWasNotGivenOutIsAFault(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	for token, valid := range map[string]bool{encode("7/default/p"): true, "not base64": false, encode("7/p"): false, encode("x/default/p"): false} {
		var c Compiler
		if c.Page(&v1.ListPodsRequest{PageToken: token}); (c.Err() == nil) != valid {
			t.Errorf("%q: got %v", token, c.Err())
		}
	}
}
