package placement

import (
	"strings"
	"testing"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

func TestLoadRefusesTwoPodsOfOneName(t *testing.T) {
	s := New()
	load := func(id uint64, namespace string) error {
		return s.Load(&storagev1.Record{Id: id, Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{Namespace: namespace, Name: "p"}}})
	}
	for i, namespace := range []string{"a", "b"} {
		if err := load(uint64(i+1), namespace); err != nil || s.Pod(namespace, "p") == nil {
			t.Fatalf("the pod of namespace %s is not there: %v", namespace, err)
		}
	}
	if err := load(3, "a"); err == nil || !strings.Contains(err.Error(), `named "p" too`) {
		t.Errorf("got %v, want an error about the name", err)
	}
}
