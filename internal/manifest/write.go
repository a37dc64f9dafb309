package manifest

import (
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/native"
)

// WriteYAML writes nodes, pods, groups, profiles and namespaces as native
// documents, which Load reads back.
func WriteYAML(w io.Writer, objects ...proto.Message) error {
	for i, m := range objects {
		if i > 0 {
			if _, err := io.WriteString(w, "---\n"); err != nil {
				return err
			}
		}
		if err := native.WriteObject(w, m); err != nil {
			return err
		}
	}
	return nil
}

// EncodeYAML writes any message as one YAML document, with the names and values
// of protobuf JSON.
func EncodeYAML(w io.Writer, m proto.Message) error { return native.WriteMessage(w, m) }
