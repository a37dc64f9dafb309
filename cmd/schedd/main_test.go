package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func environment(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func TestBadUsage(t *testing.T) {
	for args, want := range map[string]string{
		"":                                "give --dev or --data-dir",
		"--datadir d":                     `did you mean "--data-dir"`,
		"-dev":                            `did you mean "--dev"`,
		"get pods":                        "commands go to schedctl",
		"recover":                         "recover needs --data-dir",
		"--data-dir d --join a:1":         "--name is required with --join",
		"--dev --http-listen a:1":         "not a loopback address",
		"--dev --log-format xml":          "want text or json",
		"--dev --tls-key a.key":           "need --tls-cert",
		"--dev --data-dir d":              "neither --data-dir nor --peers",
		"--dev --log-level loud":          "want debug, info, warn or error",
		"--dev --snapshot-entries 0":      "above 0",
		"--dev --trailing-entries 0":      "at least 32",
		"--dev --max-watches 0":           "must be a whole number above 0",
		"--dev --max-connections 3":       "must be from 16 to",
		"--dev --max-caller-calls 200000": "to 131072, which is --max-calls",
		"--dev --history-age 0s":          "at least 1s",
		"--dev --history-age -1h":         "at least 1s",
		"--dev --history-size 256":        "256 bytes is too little",
		"--dev --history-size 1KiB":       "1024 bytes is too little",
		"--dev --history-size lots":       "not a quantity",
		"--dev --election-timeout 5":      "missing unit",
		"--dev --listen 192.0.2.1:1":      "add --insecure",
		"--name a --peers a=[::1]:1":      "--data-dir is required",
		"--data-dir d --peers [::1]:1":    "not NAME=HOST:PORT",

		"--data-dir d --name a --peers a=[::1]:1 --peers a=[::1]:2": `"a" is listed twice`,
	} {
		if _, err := parseOptions(strings.Fields(args), environment(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("schedd %s: got %v, want %q", args, err, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	o, err := parseOptions([]string{"--name", "b"}, environment(map[string]string{
		"SCHEDD_NAME": "a", "SCHEDD_DATA_DIR": "d", "SCHEDD_PEERS": "a=127.0.0.1:1, b=127.0.0.1:2",
		"SCHEDD_ELECTION_TIMEOUT": "2s", "SCHEDD_INSECURE": "true", "SCHEDD_VERSION": "1.2.3",
	}))
	if err != nil {
		t.Fatal(err)
	}
	if c := o.config; c.Name != "b" || c.DataDir != "d" || c.ElectionTimeout != 2*time.Second || !c.Insecure || o.version ||
		!maps.Equal(c.Peers, map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:2"}) {
		t.Errorf("got %+v", o)
	}
	if _, err = parseOptions(nil, environment(map[string]string{"SCHEDD_DEV": "yes"})); err == nil || !strings.Contains(err.Error(), "SCHEDD_DEV") {
		t.Errorf("a bad variable gave %v", err)
	}
}

func TestExitStatus(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{[]string{"--help"}, 0, "--snapshot-entries", ""},
		{[]string{"--version"}, 0, "schedd ", ""},
		{[]string{"version"}, 0, "schedd ", ""},
		{nil, exitBadUsage, "", "schedd --dev"},
		{[]string{"--nonsense"}, exitBadUsage, "", "--help"},
		{[]string{"--data-dir", file, "--listen", "127.0.0.1:0"}, exitFailed, "", "data directory " + file},
	} {
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), test.args, environment(nil), &stdout, &stderr)
		if status != test.status || !strings.Contains(stdout.String(), test.stdout) || !strings.Contains(stderr.String(), test.stderr) {
			t.Errorf("schedd %v: status %d\n%s%s", test.args, status, &stdout, &stderr)
		}
	}
}

func TestDevServesAndLeavesNothingBehind(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	logs, stderr := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		defer stderr.Close()
		exited <- run(ctx, []string{"--dev", "--listen", "127.0.0.1:0"}, environment(nil), io.Discard, stderr)
	}()
	line, _ := bufio.NewReader(logs).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	match := regexp.MustCompile(`listening address=(\S+)`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the first line is %q", line)
	}

	conn, err := grpc.NewClient("passthrough:///"+match[1], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	response, err := v1.NewSchedulerServiceClient(conn).Apply(ctx, &v1.ApplyRequest{
		Nodes: []*v1.Node{{Name: "n1"}}, Pods: []*v1.Pod{{Name: "p", Spec: &v1.PodSpec{}}},
	})
	if err != nil || response.Pods[0].Status.Node != "n1" {
		t.Fatalf("got %v, %v", response, err)
	}
	during, _ := os.ReadDir(temp)
	stop()
	status := <-exited
	if after, _ := os.ReadDir(temp); status != 0 || len(during) != 1 || len(after) != 0 {
		t.Errorf("status %d; the temporary directory held %v and now holds %v", status, during, after)
	}
}

func TestASignalInterruptsAJoin(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		if conn, err := silent.Accept(); err == nil {
			stop()
			_ = conn.Close()
		}
	}()
	var stderr bytes.Buffer
	args := []string{"--name", "b", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--join", silent.Addr().String()}
	if status := run(ctx, args, environment(nil), io.Discard, &stderr); status != 0 || !strings.Contains(stderr.String(), "stopped before joining") {
		t.Errorf("status %d\n%s", status, &stderr)
	}
}
