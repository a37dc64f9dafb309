//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// etcd sets single placements against plain puts of the same pods. Each side has
// three members, and one connection to its leader.
func (b *bench) etcd(ctx context.Context) error {
	// The pods stay, so a faster machine or a longer run needs more room than 110 a node.
	nodes := makeNodes(b.scaled(standardNodes))
	for _, node := range nodes {
		node.Capacity = map[string]string{"cpu": "64k", "memory": "256Ti", "pods": "110k"}
	}
	clusters, err := b.startSides(ctx, func(ctx context.Context, side build) (*cluster, error) {
		return b.startClusterOf(ctx, side, nodes, b.scaled(standardPods))
	})
	if err != nil {
		return err
	}
	defer closeAll(clusters)
	var sides []step
	for _, c := range clusters {
		sides = append(sides, c.placeOne)
	}
	if b.peerDir != "" {
		peer := &etcdCluster{}
		defer peer.close()
		if err := peer.start(ctx, b); err != nil {
			return err
		}
		sides = append(sides, peer.putOne)
	}

	rates, err := alternate(b, sides, func(do step) (float64, error) { return repeat(ctx, singleCallers, b.roundTime, do) })
	if err != nil {
		return err
	}
	waits, err := alternate(b, sides, func(do step) (float64, error) {
		seconds, err := latencies(ctx, b.roundTime, do)
		return median(seconds), err
	})
	if err != nil {
		return err
	}
	throughput, latency := fmt.Sprintf("One pod per call from %d callers", singleCallers), "One caller's median latency"
	builds := len(clusters)
	if b.peerDir == "" || builds > 1 {
		b.compareSides(throughput, rates[:builds], perSecond, target{atLeast: 1})
		b.compareSides(latency, waits[:builds], duration, target{atMost: 1})
	}
	if b.peerDir != "" {
		b.compare(throughput, perSecond(rates[0]), "etcd "+perSecond(rates[builds]), rates[0]/rates[builds], target{atLeast: 1.5})
		b.compare(latency, duration(waits[0]), "etcd "+duration(waits[builds]), waits[0]/waits[builds], target{atMost: 1.25})
	}
	for _, c := range clusters {
		if err := c.verify(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// An etcdCluster is three etcd processes with default flags.
type etcdCluster struct {
	dir     string
	members []*member
	leader  *grpc.ClientConn
	apps    apps
}

func (e *etcdCluster) start(ctx context.Context, b *bench) error {
	program, err := filepath.Abs(filepath.Join(b.peerDir, "etcd"))
	if err != nil {
		return err
	}
	version, err := output(ctx, program, "--version")
	if err != nil {
		return err
	}
	first, _, _ := strings.Cut(string(version), "\n")
	b.notef("etcd is version %s.", strings.TrimPrefix(first, "etcd Version: "))

	if e.dir, err = os.MkdirTemp(b.dir, "etcd-"); err != nil {
		return err
	}
	addresses, err := freeAddresses(2 * clusterSize)
	if err != nil {
		return err
	}
	e.members = newMembers(e.dir, addresses[:clusterSize])
	var peers []string
	for i, m := range e.members {
		peers = append(peers, m.name+"=http://"+addresses[clusterSize+i])
	}
	for i, m := range e.members {
		clients, peer := "http://"+m.address, "http://"+addresses[clusterSize+i]
		m.command = []string{
			program, "--name", m.name, "--data-dir", m.dataDir, "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", clients, "--advertise-client-urls", clients,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		}
		if err := m.start(); err != nil {
			return err
		}
	}
	return await(ctx, "etcd's leader", e.members, func() (err error) {
		for _, m := range e.members {
			if etcdLeads(ctx, m) {
				e.leader, err = connect(m)
				return err
			}
		}
		return errors.New("there is none")
	})
}

func etcdLeads(ctx context.Context, m *member) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.address+"/metrics", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: patience}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	return err == nil && strings.Contains(string(metrics), "\netcd_server_is_leader 1\n")
}

// putOne stores the next pod under its name. A PutRequest is only a key and a
// value, which is not worth etcd's modules.
func (e *etcdCluster) putOne(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pod := e.apps.next(1)[0]
	value, err := proto.Marshal(pod)
	if err != nil {
		return err
	}
	fields := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), pod.Name)
	fields = protowire.AppendBytes(protowire.AppendTag(fields, 2, protowire.BytesType), value)
	request := &emptypb.Empty{}
	request.ProtoReflect().SetUnknown(fields)
	return e.leader.Invoke(ctx, "/etcdserverpb.KV/Put", request, &emptypb.Empty{})
}

func (e *etcdCluster) close() {
	if e.leader != nil {
		_ = e.leader.Close()
	}
	for _, m := range e.members {
		m.kill()
	}
	_ = os.RemoveAll(e.dir) // run tries again at its end
}
