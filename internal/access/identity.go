// Package access decides what a caller may do.
//
// A caller is an [Identity], which its certificate spells as a URI. A decision
// rests on that identity and the request alone, never on the cluster's state, so
// any member can make it and no race can undo it. Whatever is not allowed in
// rules.go is denied. Only a namespace's maxPriority needs the state: the engine
// judges that, for the callers that [Identity.Readable] confines.
package access

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/internal/validate"
)

// Scheme is that of the URI by which a certificate names its holder.
const Scheme = "schedd"

// maxNamespacesBytes lets an identity fit the header of a forwarded call.
const maxNamespacesBytes = 8 << 10

// A Role is a set of rights.
type Role string

// The roles. docs/security.md says what each may do.
const (
	Member Role = "member"
	Admin  Role = "admin"
	Reader Role = "reader"
	Writer Role = "writer"
	Node   Role = "node"
)

// Roles returns the names of all roles.
func Roles() []string {
	return []string{string(Member), string(Admin), string(Reader), string(Writer), string(Node)}
}

// An Identity is who is calling. The zero value may do nothing.
type Identity struct {
	Role Role
	// Name is, for a Node, the node that it speaks for. Others have it for logs,
	// and to tell their request ids and their load apart.
	Name string
	// Namespaces are a Writer's, and empty for any other role.
	Namespaces []string
	// Certificate is no part of the URI, and gives no rights.
	Certificate Certificate
}

// Validate reports whether the identity is one that a certificate may have.
func (id Identity) Validate() error {
	if err := id.checkRole(); err != nil {
		return err
	}
	switch {
	case id.Role == Writer && len(id.Namespaces) == 0:
		return errors.New("a writer needs at least one namespace")
	case id.Role != Writer && len(id.Namespaces) > 0:
		return fmt.Errorf("only a writer has namespaces; the role %s is not limited to any", id.Role)
	case len(strings.Join(id.Namespaces, ",")) > maxNamespacesBytes:
		return fmt.Errorf("the list of namespaces has more than %d bytes", maxNamespacesBytes)
	}
	return id.checkNames()
}

func (id Identity) checkRole() error {
	if role := string(id.Role); !slices.Contains(Roles(), role) {
		return fmt.Errorf("%q is not a role%s; the roles are %s", role, suggest.DidYouMean(role, Roles()), strings.Join(Roles(), ", "))
	}
	return nil
}

func (id Identity) checkNames() error {
	var report validate.Report
	validate.Name(report.Field("name"), id.Name)
	for _, namespace := range id.Namespaces {
		validate.Name(report.Field("namespace"), namespace)
	}
	return report.Err()
}

// URI spells the identity, as in schedd://node/n1 or schedd://writer/ci?namespaces=a,b.
func (id Identity) URI() *url.URL {
	uri := &url.URL{Scheme: Scheme, Host: string(id.Role), Path: "/" + id.Name}
	if len(id.Namespaces) > 0 {
		uri.RawQuery = namespacesQuery + strings.Join(id.Namespaces, ",") // names need no escaping
	}
	return uri
}

const namespacesQuery = "namespaces="

// Parse reads what URI spells, and nothing else: a part that it passed over
// might be a restriction that a later version has added.
func Parse(text string) (Identity, error) {
	rest, ok := strings.CutPrefix(text, Scheme+"://")
	if !ok {
		return Identity{}, fmt.Errorf("%q is not like %s://ROLE/NAME", text, Scheme)
	}
	rest, namespaces, limited := strings.Cut(rest, "?"+namespacesQuery)
	role, name, _ := strings.Cut(rest, "/")
	id := Identity{Role: Role(role), Name: name}
	if limited {
		id.Namespaces = strings.Split(namespaces, ",")
	}
	if err := id.Validate(); err != nil {
		return Identity{}, fmt.Errorf("%q: %s", text, err.Error())
	}
	return id, nil
}

// String is for people, as in "writer ci".
func (id Identity) String() string { return string(id.Role) + " " + id.Name }
