package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Every member here confirms every renewal, as one does that has a pod of that name and uid.
func TestALeaseEndsOnlyIfItsClusterIsWiped(t *testing.T) {
	for _, addresses := range [][]string{{addressA}, {addressA, addressB, addressC}} {
		for _, tc := range []struct {
			name, successor string
			revision        uint64
			beforePlace     bool
			want            error
		}{
			{name: "restart", successor: "old", revision: 9, want: context.Canceled},
			{name: "recovery", successor: "new", revision: uint64(time.Now().UnixMicro()), want: context.Canceled},
			{name: "wipe", successor: "new", revision: 9, want: client.ErrGone},
			{name: "earlier wipe", successor: "new", revision: 9, beforePlace: true, want: context.Canceled},
		} {
			t.Run(fmt.Sprint(tc.name, " of ", len(addresses)), func(t *testing.T) {
				inFastTime(t, func(t *testing.T) {
					h := &hosts{t: t}
					start := func(cluster string) {
						for _, address := range addresses {
							h.restart(address, cluster).lists(addresses...)
						}
					}
					start("old")
					ctx, cancel := context.WithCancel(patient(t))
					defer cancel()
					confirmed := 0
					c := h.useOnly(grpc.WithUnaryInterceptor(func(
						ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
					) error {
						err := invoke(ctx, method, req, reply, cc, opts...)
						if renewed, ok := reply.(*v1.RenewResponse); ok && err == nil {
							renewed.Revision = tc.revision
							if confirmed++; confirmed == 1 && !tc.beforePlace {
								start(tc.successor)
							} else if confirmed == 3 {
								cancel()
							}
						}
						return err
					}))
					if tc.beforePlace {
						start(tc.successor)
						mustPlace(t, c)
					}
					if err := c.KeepPod(ctx, leased(6*time.Second), time.Now()); !errors.Is(err, tc.want) {
						t.Errorf("got %v after %d renewals, want %v", err, confirmed, tc.want)
					}
				})
			})
		}
	}
}
