package router

import (
	"context"
	"testing"
	"time"

	"github.com/schedd-project/schedd/server/internal/consensus"
)

func TestPatience(t *testing.T) {
	const limit, timeout = 8 * time.Second, time.Second
	longLost := &consensus.Leader{Since: time.Now().Add(-time.Hour)}
	if got := patience(t.Context(), longLost, limit, timeout); got != timeout {
		t.Errorf("an hour after the leader was lost, a call waits %v", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if got := patience(ctx, &consensus.Leader{Since: time.Now()}, limit, timeout); got > time.Second-answerMargin {
		t.Errorf("a call with a second left waits %v", got)
	}
}
