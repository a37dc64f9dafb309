package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/suggest"
)

// A kind is a sort of object, spelled in the singular.
type kind string

const (
	nodeKind      kind = "node"
	podKind       kind = "pod"
	groupKind     kind = "group"
	profileKind   kind = "profile"
	namespaceKind kind = "namespace"
)

var kindLists = []string{listNodes, listPods, listGroups, listProfiles, listNamespaces}

// list returns the plural, which is also the name of the kind's list in requests.
func (k kind) list() string { return string(k) + "s" }

func (k kind) namespaced() bool { return k == podKind || k == groupKind }

// parseKind reads the arguments KIND [NAME...], or KIND/NAME.
func parseKind(cmd *cobra.Command, args []string) (kind, []string, error) {
	choices := strings.Join(kindLists, ", ")
	if len(args) == 0 {
		return "", nil, usagef("give a kind: %s", choices).withHelp(cmd)
	}
	word, names := args[0], args[1:]
	if before, name, ok := strings.Cut(word, "/"); ok {
		if len(names) > 0 {
			return "", nil, usagef("%q names one object; for several, say KIND NAME NAME", word)
		}
		word, names = before, []string{name}
	}

	switch word = strings.ToLower(word); word {
	case "no":
		return nodeKind, names, nil
	case "po":
		return podKind, names, nil
	case "ns":
		return namespaceKind, names, nil
	}
	if k := kind(strings.TrimSuffix(word, "s")); slices.Contains(kindLists, k.list()) {
		return k, names, nil
	}
	return "", nil, usagef("unknown kind %q%s; want %s", word, suggest.DidYouMean(word, kindLists), choices)
}

// An object is a node, pod, group, profile or namespace.
type object interface {
	proto.Message
	GetName() string
}

// A namespaced object is a pod or a group, or something about one.
type namespaced interface {
	object
	GetNamespace() string
}

// A nameKey identifies a pod or a group.
type nameKey struct{ namespace, name string }

func keyOf(namespace, name string) nameKey { return nameKey{cmp.Or(namespace, defaultNamespace), name} }

func namesOf[O object](objects []O) []string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.GetName()
	}
	return names
}

func asMessages[O object](objects []O) []proto.Message {
	messages := make([]proto.Message, len(objects))
	for i, o := range objects {
		messages[i] = o
	}
	return messages
}
