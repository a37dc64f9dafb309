package render

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

func TestAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ago, want := range map[time.Duration]string{
			-time.Minute: "0s", 119 * time.Second: "119s", 2 * time.Minute: "2m", 2*time.Hour - 1: "119m",
			2 * time.Hour: "2h", 47 * time.Hour: "47h", 48 * time.Hour: "2d", 400 * 24 * time.Hour: "400d",
		} {
			if got := age(timestamppb.New(time.Now().Add(-ago))); got != want {
				t.Errorf("what was made %v ago has the age %q, want %q", ago, got, want)
			}
		}
		if got := age(nil); got != "" {
			t.Errorf("what has no time has the age %q", got)
		}
	})
}
