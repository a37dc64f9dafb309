package main

import (
	"maps"
	"strings"
	"testing"
)

func TestMisspeltVariables(t *testing.T) {
	got := misspeltVariables([]string{
		"SCHEDD_PEER=a=b", "SCHEDD_TLS_CRT=a.crt", "SCHEDD_DATADIR=d", "SCHEDD_NAME=a", "PEER=x",
		// These are schedctl's, or come from 'schedctl run'.
		"SCHEDD_SERVERS=s", "SCHEDD_NODE=n", "SCHEDD_NAMESPACE=n", "SCHEDD_POD=p", "SCHEDD_UID=1", "SCHEDD_REVISION=1", "SCHEDD_VERSION=1",
	})
	want := map[string]string{"SCHEDD_PEER": "SCHEDD_PEERS", "SCHEDD_TLS_CRT": "SCHEDD_TLS_CERT", "SCHEDD_DATADIR": "SCHEDD_DATA_DIR"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASwitchSaysWhatItTakes(t *testing.T) {
	_, err := parseOptions(nil, environment(map[string]string{"SCHEDD_HTTP_TLS": "yes"}))
	if err == nil || !strings.Contains(err.Error(), `SCHEDD_HTTP_TLS="yes": want true or false`) {
		t.Errorf("got %v", err)
	}
}
