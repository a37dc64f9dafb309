package view

import (
	"slices"
	"testing"

	"github.com/schedd-project/schedd/internal/testing/fixture"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestWarningsBeyondTheLimitAreCountedAndNotWorded(t *testing.T) {
	var w Warnings
	worded := 0
	for range MaxWarnings + 3 {
		w.Add("", func() string { worded++; return "careful" })
	}
	if list := w.List(); worded != MaxWarnings || list[len(list)-1].GetMessage() != "and at least 3 more, since the search stopped here; audit lists all the pods that no longer hold" {
		t.Errorf("%d were worded, and the last is %v", worded, list[len(list)-1])
	}
}

func TestTheSameAdviceIsGivenOnce(t *testing.T) {
	var w Warnings
	w.Advise("pods[0]", []*v1.Warning{{Field: "nodes", Message: "no node has it"}})
	w.Advise("pods[1]", []*v1.Warning{{Field: "nodes", Message: "no node has it"}, {Field: "peers", Message: "no node has it"}})
	if list := w.List(); len(list) != 2 || list[0].GetField() != "pods[0].nodes" || list[1].GetField() != "pods[1].peers" {
		t.Errorf("got %v", list)
	}
}

func TestPodChangesHaveOnlyTheFirstAndLastVersion(t *testing.T) {
	c, spec := fixture.New(t, "n1", "n2", "n3"), &v1.PodSpec{}
	moving, leaving := c.Pod("moving", "n1", spec), c.Pod("leaving", "n1", spec)
	start := len(c.Changes())
	c.Pod("moving", "n2", spec)
	c.DeletePod(c.Pod("passing", "n1", spec))
	c.DeletePod(leaving)
	moved := c.Pod("moving", "n3", spec)
	got := PodChanges(c.Changes()[start:])
	if want := []PodChange{{leaving, nil}, {moving, moved}}; !slices.Equal(got, want) || got[0].Arrived() || !got[1].Arrived() {
		t.Errorf("got %v, want %v", got, want)
	}
}
