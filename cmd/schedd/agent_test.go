//go:build linux || darwin

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBadAgentFlagsAreNamedAndChangeNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	// The server is never called, since each of these is refused first.
	const bare = "agent --name n1 --servers 127.0.0.1:1 --data-dir DIR "
	sound := bare + "--insecure --user " + strconv.Itoa(os.Geteuid()) + " "
	cases := map[string]string{
		bare:                            "give --tls-cert, or --insecure",
		sound + "--data-dir=":           "give --data-dir",
		sound + "--name a/b":            "--name: ",
		sound + "--label rack":          `"rack": want KEY=VALUE`,
		sound + "--label a=1,a=2":       `"a" is given twice`,
		sound + "--label .name=x":       "--label ",
		sound + "--capacity cpu=lots":   "--capacity ",
		sound + "--address 10.0.0.1:80": "--address: ",
		sound + "--ttl 10ms":            "--ttl 10ms: must be at least 1s",
		sound + "--namespaces=":         "--namespaces is empty",
		sound + "--namespaces a,*":      "--namespaces: ",
		sound + "--ports 30-20":         "want two ports",
		sound + "--user no-such-user":   "--user: ",
		sound + "--tls-key n1.key":      "need --tls-cert",
		sound + "--lable a=b":           `did you mean "--label"`,
		sound + "now":                   `unexpected argument "now"`,
		"--agent --data-dir DIR":        "--agent needs --dev",
		"--data-dir DIR agent":          "'agent' (as the first word)",
	}
	if os.Geteuid() == 0 {
		cases[bare+"--insecure"] = "as root, the agent needs --user"
	} else {
		cases[sound+"--user 0"] = "only root can"
	}
	for line, want := range cases {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.Replace(args[i], "DIR", dir, 1)
		}
		var printed strings.Builder
		if status := run(t.Context(), args, func(string) string { return "" }, &printed, &printed); status != exitBadUsage || !strings.Contains(printed.String(), want) {
			t.Errorf("schedd %s: exit %d with %s\nwant %s", line, status, &printed, want)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the data directory was made")
	}
}

func TestAgentFlagsAreVariablesToo(t *testing.T) {
	variables := map[string]string{
		"SCHEDD_SERVERS": "a:1,b:1", "SCHEDD_LABEL": "rack=r1, zone=a", "SCHEDD_CAPACITY": "gpu=1", "SCHEDD_NAMESPACES": "web,ci",
		"SCHEDD_DATA_DIR": "data", "SCHEDD_INSECURE": "true", "SCHEDD_USER": strconv.Itoa(os.Geteuid()),
	}
	o, err := parseAgentOptions([]string{"--name", "n1", "--capacity", "slots=2"}, func(name string) string { return variables[name] })
	if err != nil {
		t.Fatal(err)
	}
	c := o.config
	if diff := cmp.Diff([][]string{{"a:1", "b:1"}, {"web", "ci"}}, [][]string{c.Servers, c.Namespaces}) +
		cmp.Diff([]map[string]string{{"rack": "r1", "zone": "a"}, {"slots": "2"}}, []map[string]string{c.Labels, c.Capacity}); diff != "" {
		t.Error(diff)
	}
}
