package selector

import (
	"errors"
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/suggest"
)

// The built-in keys. No label key starts with a dot, so they cannot collide.
const (
	Name      = ".name"
	Namespace = ".namespace"
	Group     = ".group"
	// NamespacePrefix, followed by a label key, reads that label from the
	// pod's namespace.
	NamespacePrefix = ".namespace/"
)

// maxKeyBytes is the longest Kubernetes key: a prefix of 253, a slash, and a
// name of 63.
const maxKeyBytes = 317

// Labels is all that a selector can see of a node or a pod.
type Labels struct {
	// The built-in keys. An empty one is absent.
	Name, Namespace, Group string
	// The object's labels, and those of its namespace.
	Own, OfNamespace map[string]string
}

// Get returns the value of a label or a built-in key, and whether it is present.
func (l *Labels) Get(key string) (string, bool) {
	if !isBuiltIn(key) {
		value, ok := l.Own[key]
		return value, ok
	}
	switch key {
	case Name:
		return l.Name, l.Name != ""
	case Namespace:
		return l.Namespace, l.Namespace != ""
	case Group:
		return l.Group, l.Group != ""
	}
	if key, ok := strings.CutPrefix(key, NamespacePrefix); ok {
		value, ok := l.OfNamespace[key]
		return value, ok
	}
	return "", false
}

// CheckKey returns an error unless key is a legal label key. The built-in keys
// are not.
func CheckKey(key string) error {
	if key == "" {
		return errors.New("a label key cannot be empty")
	}
	if len(key) > maxKeyBytes {
		return fmt.Errorf("label key %s is %d bytes long; the most is %d", excerpt(key), len(key), maxKeyBytes)
	}
	for i, r := range key {
		if !isKeyRune(r) {
			return fmt.Errorf("label key %s contains %q; use ASCII letters, digits and any of %q", excerpt(key), string(r), "_"+keyPunctuation)
		}
		if i == 0 && strings.ContainsRune(keyPunctuation, r) {
			return fmt.Errorf(`label key %s must start with a letter, a digit or "_"`, excerpt(key))
		}
	}
	return nil
}

// checkTermKey is CheckKey, but lets the built-in keys pass.
func checkTermKey(key string) error {
	if label, ok := strings.CutPrefix(key, NamespacePrefix); ok {
		return CheckKey(label)
	}
	if !isBuiltIn(key) {
		return CheckKey(key)
	}
	if key == Name || key == Namespace || key == Group {
		return nil
	}
	known := []string{Name, Namespace, Group}
	if _, label, ok := strings.Cut(key, "/"); ok {
		known = []string{NamespacePrefix + label}
	}
	return fmt.Errorf("unknown built-in key %s%s; there are .name, .namespace, .group and .namespace/KEY",
		excerpt(key), suggest.DidYouMean(key, known))
}

// keyPunctuation may appear in a key, but not first.
const keyPunctuation = "-./:"

func isKeyRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' ||
		strings.ContainsRune(keyPunctuation, r)
}

func isBuiltIn(key string) bool { return key != "" && key[0] == '.' }

// describeKey names what a pod must have for key to be present.
func describeKey(key string) string {
	if label, ok := strings.CutPrefix(key, NamespacePrefix); ok {
		return fmt.Sprintf("a namespace with the label %q", label)
	}
	if isBuiltIn(key) {
		return "a " + key[1:]
	}
	return fmt.Sprintf("the label %q", key)
}
