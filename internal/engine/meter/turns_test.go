package meter

import (
	"testing"

	"github.com/schedd-project/schedd/internal/placement"
)

func TestAQuickTurnIsFollowedByAFullOneBeforeARefusal(t *testing.T) {
	var w placement.Work
	endless := func() {
		for {
			w.Charge(1000)
		}
	}
	next, again, err := Turns{Quick: true}.Take(&w, endless)
	if !again || err != nil || next.Quick || w.Visits() > quickVisits+1000 {
		t.Fatalf("after %d visits: %+v, %t, %v", w.Visits(), next, again, err)
	}
	if _, again, err = next.Take(&w, endless); again || err == nil || w.Visits() < MaxVisits {
		t.Errorf("after %d visits: %t, %v", w.Visits(), again, err)
	}
}

func TestAdviceIsCutShort(t *testing.T) {
	var w placement.Work
	var advice Advice
	pieces := 0
	for pieces < 100 && advice.Try(&w, func() { w.Charge(adviceVisits / 10) }) {
		pieces++
	}
	if pieces != 11 {
		t.Errorf("%d pieces were given", pieces)
	}
	if new(Advice).Try(&w, func() { w.Charge(maxPieceVisits + 1) }) {
		t.Error("one large piece got to its end")
	}
}
