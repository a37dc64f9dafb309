package fleet

import (
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// replacing imports units that are written NAME>GLOB, without their endings.
func replacing(units string) ([]*v1.Group, []document.Remark) {
	var report document.Report
	im := NewImporter(Instances{})
	for unit := range strings.FieldsSeq(units) {
		name, glob, _ := strings.Cut(unit, ">")
		im.Add(report.File(name), name+".service", []byte("[X-Fleet]\nReplaces="+glob+".service"))
	}
	var groups []*v1.Group
	for _, o := range im.Finish(report.File("--instances")) {
		groups = append(groups, o.Message.(*v1.Group))
	}
	return groups, report.Remarks()
}

func priorities(groups []*v1.Group) (all []int32) {
	for _, g := range groups {
		all = append(all, g.GetSpec().GetPriority())
	}
	return all
}

func TestAUnitOutranksThoseItReplaces(t *testing.T) {
	for _, c := range []struct {
		units string
		want  []int32
		rings int
	}{
		{"d>c b>a c>b", []int32{3, 1, 2}, 0},
		{"all>v* v2>v1 v3>v2", []int32{3, 1, 2}, 0},
		{"a>b b>a", []int32{1, 1}, 0},
		{"a1>b* b1>a*", []int32{1, 1}, 0},
		{"a>b b>c c>a", []int32{3, 2, 1}, 1},
	} {
		groups, remarks := replacing(c.units)
		if got := priorities(groups); !slices.Equal(got, c.want) || len(remarks) != c.rings {
			t.Errorf("%s: got %v with %q, want %v and %d warnings", c.units, got, remarks, c.want, c.rings)
		}
	}
}

func TestOutrankCountsStoredUnits(t *testing.T) {
	stored, _ := replacing("b>a c>b d>c y>x z>y")
	stored[4].Namespace = "other"
	given, _ := replacing("e>d c>none f>c g>z")
	Outrank(given, stored)
	if got, want := priorities(given), []int32{4, 1, 2, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
