//go:build unix

package ui

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

func TestCredentialsAreKeptBehindASecret(t *testing.T) {
	t.Parallel()
	pki := t.TempDir()
	offline := schedctl{t, []string{"--dir", pki}}
	offline.run("tls", "init")
	offline.run("tls", "issue", "member", "a", "--host", "127.0.0.1")
	offline.run("tls", "issue", "reader", "screen")
	offline.run("tls", "issue", "node", "n1")
	cluster := harness.NewCluster(t, 1, "--tls-cert", filepath.Join(pki, "a.crt"))
	cluster.Members[0].Start()
	as := func(name string) schedctl {
		return schedctl{t, []string{"--servers", cluster.Addresses()[0], "--tls-cert", filepath.Join(pki, name+".crt")}}
	}
	as("a").run("node", "add", "private")

	out, err := as("n1").command(harness.Context(t), "ui", "--listen", "127.0.0.1:0").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "the role reader, writer or admin") {
		t.Errorf("a node got %v and %q, want to be told which role it takes", err, out)
	}

	printed := as("screen").ui().url
	awaitBody(t, printed+"api/map", "private")
	address, err := url.Parse(printed)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/", "/api/map"} {
		if code, body := get(t, "http://"+address.Host+path); code != http.StatusForbidden || strings.Contains(body, address.Path) {
			t.Errorf("%s without the secret: got %d %s", path, code, body)
		}
	}
}

func awaitBody(tb testing.TB, url string, texts ...string) {
	tb.Helper()
	harness.Eventually(tb, url, func() error {
		code, body := get(tb, url)
		for _, want := range texts {
			if !strings.Contains(body, want) {
				return fmt.Errorf("%d %s lacks %s", code, body, want)
			}
		}
		return nil
	})
}

func get(tb testing.TB, url string) (code int, body string) {
	tb.Helper()
	response, err := http.Get(url)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		tb.Fatal(err)
	}
	return response.StatusCode, string(data)
}
