package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheUnitGivesAValidConfiguration(t *testing.T) {
	variables := map[string]string{}
	for _, file := range []string{"schedd.service", "schedd.env"} {
		text, err := os.ReadFile(filepath.Join("../../deploy", file))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`(?m)^[^#\n]*(SCHEDD_\w+)=(.*)`).FindAllStringSubmatch(string(text), -1) {
			variables[match[1]] = match[2]
		}
	}
	_, err := parseOptions(nil, func(name string) string {
		defer delete(variables, name)
		return variables[name]
	})
	if err != nil || len(variables) > 0 {
		t.Errorf("got %v, and these were not read: %v", err, variables)
	}
}

func TestAJSONLogHasEvenTheLastError(t *testing.T) {
	var log strings.Builder
	missing := filepath.Join(t.TempDir(), "a.crt")
	args := []string{"--dev", "--listen", "127.0.0.1:0", "--log-format", "json", "--tls-cert", missing}
	status := run(t.Context(), args, func(string) string { return "" }, &log, &log)
	var event struct{ Level, Error string }
	if err := json.Unmarshal([]byte(log.String()), &event); err != nil || status != exitFailed || event.Level != "ERROR" || !strings.Contains(event.Error, missing) {
		t.Errorf("exit %d with %s", status, log.String())
	}
}
