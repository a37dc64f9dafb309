package compose_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/internal/manifest"
)

func TestOnlyAVolumeOnTheNodeIsSticky(t *testing.T) {
	for declaration, sticky := range map[string]bool{
		"":                        true,
		"{external: true}":        true,
		"{driver: local}":         true,
		"{driver: local-persist}": true,
		"{driver: acme/docker-lvm-plugin:latest}":            true,
		"{driver: '${DRIVER:-local}'}":                       true,
		"{driver_opts: {type: none, o: bind, device: /srv}}": true,
		"{driver_opts: {type: ext4, device: /dev/sdb}}":      true,
		"{driver_opts: {type: nfs, o: addr=nas}}":            false,
		"{driver: local, driver_opts: {type: nfs4}}":         false,
		"{driver_opts: {type: '${TYPE:-nfs}'}}":              false,
		"{driver_opts: {type: cifs, o: 'pass=${PASS:?}'}}":   false,
		"{driver_opts: {type: tmpfs}}":                       false,
		"{driver: rexray/ebs}":                               false,
		"{driver: localhost/glusterfs}":                      false,
	} {
		b, err := load("services: {db: {image: app, volumes: ['data:/data']}}\nvolumes:\n  data: " + declaration)
		if err != nil {
			t.Fatalf("%s: %v", declaration, err)
		}
		if got := b.Groups[0].GetSticky(); got != sticky {
			t.Errorf("%s: sticky is %t", declaration, got)
		}
	}
	for service, sticky := range map[string]bool{
		"volumes: ['shared:/a', 'own:/b']":            true,
		"volumes: ['own:/a'], volume_driver: flocker": false,
		"volumes: ['own:/a'], deploy: {mode: global}": false,
	} {
		b, err := load("services: {db: {image: app, " + service + "}}\nvolumes: {shared: {driver_opts: {type: nfs}}, own: }")
		if err != nil {
			t.Fatalf("%s: %v", service, err)
		}
		if got := b.Groups[0].GetSticky(); got != sticky {
			t.Errorf("%s: sticky is %t", service, got)
		}
	}
}

func TestWarnsOnlyOfWhatIsAskedFor(t *testing.T) {
	for field, want := range map[string]string{
		"platform: ":               "",
		"platform: ''":             "",
		"platform: '${PLATFORM}'":  "",
		"devices: [], gpus: []":    "",
		"annotations: {note: }":    "",
		"logging: {driver: gelf}":  "",
		"logging: {options: {}}":   "",
		"networks: [plain]":        "",
		"logging: {driver: loki}":  `logging.driver: Swarm takes only nodes that have the plugin "loki"`,
		"networks: [mesh]":         `networks.mesh.driver: Swarm takes only nodes that have the plugin "weave"`,
		"volumes: ['block:/data']": `volumes.block.driver: Swarm takes only nodes that have the plugin "pxd"`,
		"deploy: {resources: {reservations: {cpus: '', devices: []}}}": "",
	} {
		b, err := load("services: {web: {image: app, " + field + "}}\nnetworks: {plain: {driver: overlay}, mesh: {driver: weave}}\nvolumes: {block: {driver: pxd}}")
		if err != nil {
			t.Fatalf("%s: %v", field, err)
		}
		if remarks := lines("", b.Remarks); !strings.Contains(remarks, want) || want == "" && remarks != "" {
			t.Errorf("%s: got %q, want %q", field, remarks, want)
		}
	}
}

func TestLabelsGoToTheirOwners(t *testing.T) {
	b, err := load(`
name: shop
services:
  web:
    build: .
    labels: {zone: " east ", none: , folded: "a\n"}
    deploy:
      labels: [team= sales, none, "a b=c", stack=$COMPOSE_PROJECT_NAME, "route=${HOST:-example}"]`)
	if err != nil {
		t.Fatal(err)
	}
	g := converted(t, b).Groups[0]
	if diff := cmp.Diff(map[string]string{"zone": "east", "none": "", "folded": "a", "compose.schedd/container": "shop_web_1"}, g.GetSpec().GetLabels()); diff != "" {
		t.Errorf("the pods' labels (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[string]string{"team": "sales", "none": "", "stack": "shop"}, g.GetLabels()); diff != "" {
		t.Errorf("the group's labels (-want +got):\n%s", diff)
	}
	if source := g.GetSpec().GetAnnotations()["schedd/source"]; !strings.Contains(source, "route=${HOST:-example}") {
		t.Errorf("the definition lacks a label:\n%s", source)
	}
}

func TestSecretsInLabelsAreNotStored(t *testing.T) {
	for field, stored := range map[string]bool{
		"labels: ['db=${DATABASE}', 'k=${STRIPE_SK}']":                                                       false,
		"labels: {widget: '${UNSET:-$VALUE}'}":                                                               false,
		"labels: {disk: $VALUE}, environment: ['constraint:disk==ssd']":                                      false,
		"deploy: {labels: ['stage=${VALUE}']}":                                                               false,
		"labels: {stage: $VALUE}, environment: ['affinity:stage!=~test']":                                    true,
		`labels: {stage: $VALUE}}, db: {image: db, labels: {com.docker.swarm.affinities: '["stage==test"]'}`: true,
	} {
		b, err := manifest.Load([]string{"-"}, manifest.Options{
			Stdin: strings.NewReader("services: {web: {image: app, " + field + "}}"),
			LookupEnv: func(name string) (string, bool) {
				return "hunter2", name != "UNSET" && !strings.HasPrefix(name, "COMPOSE_")
			},
		})
		if err != nil {
			t.Fatalf("%s: %v", field, err)
		}
		if got := strings.Contains(fmt.Sprint(b.Groups, b.Remarks), "hunter2"); got != stored || !stored && !strings.Contains(fmt.Sprint(b.Remarks), "only in the definition") {
			t.Errorf("%s: stored is %t, with the remarks %q", field, got, b.Remarks)
		}
	}
}

func TestARuleReadsTheLabelOfAnotherStack(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yml": "services: {db: {image: db, labels: {stage: '${STAGE:-live}'}}}",
		"b.yml": "services: {web: {image: app, environment: ['affinity:stage==live']}}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b, err := manifest.Load([]string{dir}, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if labels := b.Groups[0].GetSpec().GetLabels(); labels["stage"] != "live" {
		t.Errorf("db has the labels %v", labels)
	}
}
