package compose_test

import (
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest"
)

func TestCoresThatOverflowAreRefused(t *testing.T) {
	_, err := load("services: {web: {image: app, deploy: {resources: {reservations: {cpus: '18446744073709551616'}}}}}")
	if err == nil || !strings.Contains(err.Error(), "expected a number of cores") {
		t.Errorf("got %v, want an error about the number of cores", err)
	}
}

func TestOverrideKeepsTheVersionOfItsBase(t *testing.T) {
	const base = "version: '2'\nservices: {web: {image: app, ports: ['80:80']}}\n---\n"
	for version, hostPorts := range map[string]int{"": 1, "version: '2.4'\n": 1, "version: '3.8'\n": 0} {
		b, err := load(base + version + "services: {web: {scale: 2}}\n")
		if err != nil {
			t.Fatal(err)
		}
		if got := len(b.Groups[0].GetSpec().GetConflicts()); got != hostPorts {
			t.Errorf("an override with %q leaves %d host ports, want %d", version, got, hostPorts)
		}
	}
}

func TestImageLabelLeavesOutTheDigest(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for image, want := range map[string]string{"db:16" + digest: "db:16", "db" + digest: "db:latest"} {
		b, err := load("services: {db: {image: '" + image + "'}}")
		if err != nil {
			t.Fatal(err)
		}
		if got := b.Groups[0].GetSpec().GetLabels()["compose.schedd/image"]; got != want {
			t.Errorf("%s is labelled %q, want %q", image, got, want)
		}
	}
}

func TestWhatOnlyLooksLikeANamedVolume(t *testing.T) {
	for _, c := range []struct {
		mount, want string
		sticky      bool
	}{
		{`"d:/data"`, `Docker reads d: as a Windows drive`, false},
		{`"d:/data:ro"`, `Docker reads d: as a Windows drive`, false},
		{`"c:/files:/data"`, "", false},
		{`{type: volume, source: d, target: /data}`, "makes the group sticky", true},
		{`{type: volume, source: $UNSET, target: /data}`, "the variable UNSET is not set", false},
		{`"db-{{.Task.Slot}}:/data"`, "makes the group sticky", true},
		{`"/srv/{{ app }}:/data"`, "", false},
	} {
		b, err := load("services: {db: {image: app, volumes: [" + c.mount + "]}}\nvolumes: {d: }")
		if err != nil {
			t.Fatal(err)
		}
		remarks := lines("", b.Remarks)
		if sticky := b.Groups[0].GetSticky(); sticky != c.sticky || !strings.Contains(remarks, c.want) || c.want == "" && remarks != "" {
			t.Errorf("%s: sticky is %t with the remarks %q, want %t and %q", c.mount, sticky, remarks, c.sticky, c.want)
		}
	}
}

func TestUnrenderedTemplatesAreReported(t *testing.T) {
	_, err := load(`services: {db: {image: app, volumes: ["{{ root }}/db:/data"]}}`)
	if err == nil || !strings.Contains(err.Error(), "volumes[0]: {{ }} is a template that was not rendered") {
		t.Errorf("got %v, want an error about the template", err)
	}
	b, err := load(`services: {db: {image: app, labels: {tier: "{{ tier }}"}}}`)
	if err != nil {
		t.Fatal(err)
	}
	if remarks := lines("", b.Remarks); !strings.Contains(remarks, `labels: "tier": {{ }} looks like a template`) {
		t.Errorf("got %q, want a warning about the label", remarks)
	}
}

func TestBooleansInCapitalsStayBooleans(t *testing.T) {
	b, err := load("services: {web: {image: app, init: TRUE, env_file: [{path: none.env, required: False}], depends_on: {db: {condition: service_started, required: False}}}}")
	if err != nil {
		t.Fatal(err)
	}
	if source := b.Groups[0].GetSpec().GetAnnotations()["schedd/source"]; !strings.Contains(source, "init: TRUE\n") || len(b.Remarks) > 0 {
		t.Errorf("got the remarks %q and the definition\n%s", b.Remarks, source)
	}
}

func TestDocumentsOfAFileInADirectoryMerge(t *testing.T) {
	writeFiles(t, "-- stacks/shop.yaml --\nname: shop\nservices: {web: {image: app}}\n---\nservices: {web: {scale: 3}, db: {image: db}}\n")
	b, err := manifest.Load([]string{"stacks"}, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if len(b.Groups) != 2 || b.Groups[0].GetReplicas() != 3 || b.Groups[1].GetNamespace() != "shop" {
		t.Errorf("got %v, want web with 3 replicas and db, in shop", b.Groups)
	}
}
