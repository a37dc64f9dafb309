package server

import (
	"os"
	"slices"
	"strings"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (m *member) wipe() {
	m.shutDown()
	must(m.t, os.RemoveAll(m.config.DataDir))
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" logs "+text, func() bool { return strings.Contains(m.logs.String(), text) })
}

func (m *member) awaitPods(want ...string) {
	m.t.Helper()
	eventually(m.t, m.config.Name+" has the pods", func() bool { return slices.Equal(m.pods(true), want) })
}

func TestWipedMemberCannotElectALaggard(t *testing.T) {
	t.Parallel()
	c := startTrio(t, Config{})
	witness, followers := c.roles()
	wiped, laggard := followers[0], followers[1]
	eventually(t, "the followers know each other", func() bool { return len(laggard.data.roster.greeting().Known) == 3 })
	laggard.shutDown()
	witness.place("acknowledged")
	wiped.wipe()
	witness.shutDown()

	wiped.start()
	laggard.start()
	laggard.awaitLog("has a new data directory")
	wiped.awaitLog("knew this member with another data directory")
	_, err := laggard.Place(t.Context(), placeRequest("refused"))
	expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)

	t.Log("once the others have a leader without it, it is let in and loses nothing")
	witness.start()
	for _, m := range c.members {
		m.awaitPods("acknowledged")
	}

	t.Log("it then counts towards a majority")
	laggard.awaitLog("admitted a member")
	witness.shutDown()
	wiped.place("later")
	laggard.expectPods("acknowledged", "later")
}

func TestWipedMajorityDoesNotOverwriteTheSurvivor(t *testing.T) {
	t.Parallel()
	c := startTrio(t, Config{})
	survivor, others := c.members[0], c.members[1:]
	survivor.place("kept")
	survivor.awaitPods("kept")
	eventually(t, "it knows the others", func() bool { return len(survivor.data.roster.greeting().Known) == 3 })
	survivor.shutDown()
	for _, m := range others {
		m.wipe()
	}
	for _, m := range others {
		m.start()
	}
	others[0].addNode()
	others[0].place(names("new", 20)...)

	survivor.start()
	eventually(t, "it suspects both", func() bool { return len(survivor.data.roster.currentSuspects()) == 2 })
	if survivor.othersCommit(t.Context(), incarnations{others[0].config.Name: "new"}) {
		t.Error("one new member vouched for the other")
	}
	_, err := survivor.Place(t.Context(), placeRequest("refused"))
	expectReason(t, err, v1.ErrorReason_ERROR_REASON_NO_LEADER)
	survivor.awaitPods("kept")
}
