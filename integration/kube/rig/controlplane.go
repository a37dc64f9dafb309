//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
)

// controlPlane is etcd and kube-apiserver in a temporary directory.
type controlPlane struct {
	binDir, dir     string
	etcd, apiserver *process
	api             client
}

func binFlag(flags *flag.FlagSet) *string {
	return flags.String("bin", "", "directory that holds etcd, kube-apiserver and kube-scheduler (required)")
}

func startControlPlane(ctx context.Context, binDir string) (*controlPlane, error) {
	if binDir == "" {
		return nil, errors.New("-bin is required")
	}
	binDir, err := filepath.Abs(binDir)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kube-rig-")
	if err != nil {
		return nil, err
	}
	cp := &controlPlane{binDir: binDir, dir: dir}
	if err := cp.start(ctx); err != nil {
		cp.stop()
		return nil, err
	}
	return cp, nil
}

func (cp *controlPlane) start(ctx context.Context) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL, apiPort := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1], ports[2]
	if err := cp.setUpAccess("https://127.0.0.1:" + apiPort); err != nil {
		return err
	}
	cp.etcd, err = startProcess(cp.binDir, cp.dir, "etcd",
		"--data-dir="+cp.file("etcd-data"),
		"--listen-client-urls="+etcdURL,
		"--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	)
	if err != nil {
		return err
	}
	etcd := client{base: etcdURL, http: cp.api.http}
	if err := cp.etcd.await(ctx, func() error { return etcd.get(ctx, "/health", nil) }); err != nil {
		return err
	}
	cp.apiserver, err = startProcess(cp.binDir, cp.dir, "kube-apiserver", append(cp.servingFlags(apiPort),
		"--etcd-servers="+etcdURL,
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--token-auth-file="+cp.file("tokens.csv"),
		"--authorization-mode=RBAC",
		"--service-account-issuer="+cp.api.base,
		"--service-account-key-file="+cp.file("key.pem"),
		"--service-account-signing-key-file="+cp.file("key.pem"),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
	)...)
	if err != nil {
		return err
	}
	return cp.apiserver.await(ctx, func() error {
		return errors.Join(cp.api.get(ctx, "/readyz", nil), cp.api.get(ctx, "/api/v1/namespaces/default", nil))
	})
}

// setUpAccess makes a certificate and a token for this run, and a kubeconfig and client that use them.
func (cp *controlPlane) setUpAccess(server string) error {
	cert, key, err := loopbackCert()
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 64}
	cp.api = client{base: server, token: rand.Text(), http: &http.Client{Transport: transport}}
	return errors.Join(
		os.WriteFile(cp.file("cert.pem"), cert, 0o600),
		os.WriteFile(cp.file("key.pem"), key, 0o600),
		os.WriteFile(cp.file("tokens.csv"), []byte(cp.api.token+",rig,rig,system:masters\n"), 0o600),
		cp.writeJSON("kubeconfig", object{
			"apiVersion":      "v1",
			"kind":            "Config",
			"clusters":        []object{{"name": "rig", "cluster": object{"server": server, "certificate-authority": cp.file("cert.pem")}}},
			"users":           []object{{"name": "rig", "user": object{"token": cp.api.token}}},
			"contexts":        []object{{"name": "rig", "context": object{"cluster": "rig", "user": "rig"}}},
			"current-context": "rig",
		}),
	)
}

func (cp *controlPlane) servingFlags(port string) []string {
	return []string{
		"--bind-address=127.0.0.1",
		"--secure-port=" + port,
		"--tls-cert-file=" + cp.file("cert.pem"),
		"--tls-private-key-file=" + cp.file("key.pem"),
	}
}

// startScheduler launches kube-scheduler with config plus the rig's connection settings.
// It returns at once, with a client for the scheduler's health and metrics endpoints.
func (cp *controlPlane) startScheduler(config object) (*process, client, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, client{}, err
	}
	config["clientConnection"] = object{"kubeconfig": cp.file("kubeconfig"), "qps": 5000, "burst": 5000}
	config["leaderElection"] = object{"leaderElect": false}
	if err := cp.writeJSON("scheduler.json", config); err != nil {
		return nil, client{}, err
	}
	p, err := startProcess(cp.binDir, cp.dir, "kube-scheduler", append(cp.servingFlags(ports[0]),
		"--config="+cp.file("scheduler.json"),
		"--authentication-kubeconfig="+cp.file("kubeconfig"),
		"--authorization-kubeconfig="+cp.file("kubeconfig"),
		"--authentication-skip-lookup",
	)...)
	return p, client{base: "https://127.0.0.1:" + ports[0], token: cp.api.token, http: cp.api.http}, err
}

func (cp *controlPlane) stop() {
	cp.apiserver.stop()
	cp.etcd.stop()
	os.RemoveAll(cp.dir)
}

func (cp *controlPlane) file(name string) string { return filepath.Join(cp.dir, name) }

func (cp *controlPlane) writeJSON(name string, o object) error {
	data, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return os.WriteFile(cp.file(name), data, 0o600)
}
