package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestCopiesOfAnObjectAreNotStored(t *testing.T) {
	for metadata, stored := range map[string]bool{
		"annotations: {example.com/note: hunter2}":                     true,
		"annotations: {example.com/copy: hunter2}, uid: u":             false,
		"annotations: {example.com/copy: hunter2}, resourceVersion: x": false,
		"annotations: {kapp.k14s.io/original: hunter2}":                false,
		"annotations: {kapp.k14s.io/original-diff: hunter2}":           false,
		"annotations: {objectset.rio.cattle.io/applied: hunter2}":      false,
	} {
		for _, object := range []string{
			"{kind: Deployment, metadata: {name: web, %s}, spec: {template: {metadata: {labels: {app: web}}, spec: {}}}}",
			"{kind: Pod, metadata: {name: web, %s}, spec: {}}",
		} {
			input := fmt.Sprintf(object, metadata)
			if got := strings.Contains(fmt.Sprint(objects(mustLoad(t, input))), "hunter2"); got != stored {
				t.Errorf("stored is %t for %s", got, input)
			}
		}
	}
}
