package ui

import (
	"errors"
	"io/fs"
	"net"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
)

func TestListenTakesOnlyLoopback(t *testing.T) {
	for _, address := range []string{"", "7077", ":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "example.com:0", "127.0.0.1", "127.0.0.1:http", "127.0.0.1:65536"} {
		if _, err := Listen(address); !errors.Is(err, ErrAddress) {
			t.Errorf("Listen(%q): got %v, want ErrAddress", address, err)
		}
	}
	for _, address := range []string{"127.0.0.1:0", "localhost:0"} {
		listener, err := Listen(address)
		if err != nil {
			t.Fatal(err)
		}
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			t.Errorf("Listen(%q) listens on %v", address, listener.Addr())
		}
		listener.Close()
	}
}

func TestGuard(t *testing.T) {
	const page = "http://127.0.0.1:7077/secret/"
	handler := newDashboard(Config{Root: "/secret/"}).handler(t.Context())
	for _, c := range []struct {
		method, url, header string
		want                int
	}{
		{"GET", page, "", 200},
		{"HEAD", page, "", 200},
		{"GET", page, "Sec-Fetch-Site: none", 200},
		{"GET", page + "api/health", "Sec-Fetch-Site: same-origin", 200},
		{"GET", page + "main.js", "Origin: http://127.0.0.1:7077", 200},
		{"GET", "http://localhost:9000/secret/", "", 200},
		{"GET", "http://[::1]:7077/secret/", "", 200},
		{"GET", page + "nothing.js", "", 404},
		{"GET", page + "..%2Fui.go", "", 404},

		{"GET", "http://example.com:7077/secret/", "", 403},
		{"GET", "http://localhost.example.com/secret/", "", 403},
		{"GET", "http://127.0.0.1.example.com/secret/", "", 403},
		{"GET", "http://0.0.0.0:7077/secret/", "", 403},
		{"GET", page + "api/health", "Sec-Fetch-Site: cross-site", 403},
		{"GET", page + "api/health", "Sec-Fetch-Site: same-site", 403},
		{"GET", page + "api/health", "Origin: http://127.0.0.1:8000", 403},
		{"GET", page + "api/health", "Origin: null", 403},
		{"GET", "http://127.0.0.1:7077/", "", 403},
		{"GET", "http://127.0.0.1:7077/api/health", "", 403},
		{"GET", "http://127.0.0.1:7077/secrex/api/health", "", 403},
		{"POST", page + "api/health", "", 405},
		{"DELETE", page + "api/node?name=n1", "", 405},
		{"OPTIONS", page, "", 405},
	} {
		request, response := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		handler.ServeHTTP(response, request)
		if response.Code != c.want {
			t.Errorf("%s %s with %q: got %d, want %d", c.method, c.url, c.header, response.Code, c.want)
		}
		if policy := response.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%s %s has the policy %q", c.method, c.url, policy)
		}
	}
}

func TestEveryFileHasAType(t *testing.T) {
	files, err := fs.Glob(static, "static/*")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		if contentTypes[path.Ext(file)] == "" {
			t.Errorf("%s has no content type", file)
		}
	}
}
