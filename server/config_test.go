package server

import (
	"strings"
	"testing"
	"time"
)

// Validate binds and dials nothing, so these addresses are only text.
func TestValidate(t *testing.T) {
	peers := func(b string) map[string]string { return map[string]string{"a": "127.0.0.1:7071", "b": b} }
	for _, test := range []struct {
		config Config
		want   string // in the error; empty if valid
	}{
		{Config{}, ""},
		{Config{Listen: "localhost:0"}, ""},
		{Config{Listen: "[::1]:7070"}, ""},
		{Config{Name: "a", Peers: peers("localhost:7072")}, ""},
		{Config{Listen: "192.0.2.1:7070", Insecure: true}, ""},
		{Config{Listen: ":7070", Advertise: "a.example:7070", Insecure: true}, ""},
		{Config{Name: "b", Listen: "0.0.0.0:7070", Peers: peers("b.example:7070"), Insecure: true}, ""},

		{Config{Listen: "192.0.2.1:7070"}, "no TLS"},
		{Config{Listen: "localhost.example:7070"}, "--insecure"},
		{Config{Listen: "0.0.0.0:7070", Advertise: "127.0.0.1:7070"}, "--insecure"},
		{Config{Advertise: "192.0.2.1:7070"}, "--insecure"},
		{Config{Name: "a", Peers: peers("192.0.2.1:7070")}, "--insecure"},
		{Config{Listen: "0.0.0.0:7070", Insecure: true}, "add --advertise"},
		{Config{Listen: ":7070", Insecure: true}, "add --advertise"},
		{Config{Advertise: "[::]:7070", Insecure: true}, "unspecified"},
		{Config{Advertise: "127.0.0.1:0"}, "port 0"},
		{Config{Listen: "7070"}, "want HOST:PORT"},
		{Config{Listen: "http://localhost:7070"}, "want HOST:PORT"},
		{Config{Listen: "localhost:70700"}, "up to 65535"},
		{Config{Listen: "a b:7070"}, "neither a host name nor"},
		{Config{Name: "a\n"}, "not a member name"},
		{Config{Peers: peers("127.0.0.1:7072")}, "--name is required"},
		{Config{Name: "c", Peers: peers("127.0.0.1:7072")}, `"c" is not in --peers, which has a, b`},
		{Config{Name: "a", Peers: peers("127.0.0.1:07071")}, "a and b have the same address"},
		{Config{Name: "a", Peers: peers("")}, "want HOST:PORT"},
		{Config{Name: "a", Listen: "127.0.0.1:0", Peers: peers("127.0.0.1:7072")}, "cannot be 0"},
		{Config{Name: "a", Advertise: "127.0.0.1:7073", Peers: peers("127.0.0.1:7072")}, "make them agree"},
		{Config{ElectionTimeout: -time.Second}, "--election-timeout"},
		{Config{TrailingEntries: 31}, "--trailing-entries 31: must be at least 32"},
	} {
		test.config.DataDir = "unused"
		err := test.config.Validate()
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.config, err, test.want)
		}
	}
	if _, err := Start(t.Context(), Config{}); err == nil || !strings.Contains(err.Error(), "--data-dir") {
		t.Errorf("starting with no data directory: %v", err)
	}
}
