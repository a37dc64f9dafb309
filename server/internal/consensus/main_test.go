package consensus

import (
	"testing"

	"github.com/schedd-project/schedd/internal/testing/testrun"
)

func TestMain(m *testing.M) {
	testrun.OneThreadIfRace()
	m.Run()
}
