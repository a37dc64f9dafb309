package access

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"time"

	"github.com/schedd-project/schedd/internal/prose"
)

// hashBytes is enough that no two certificates of a holder share a hash.
const hashBytes = 16

// A Certificate is the one that a caller has shown.
type Certificate struct {
	// ID is a CertificateID as text.
	ID string
	// Expires is when it does, or an authority above it. It is zero in a forwarded call.
	Expires time.Time
}

// A CertificateID tells one certificate from all others. It says whose that is and how
// long it lasts, so that nothing else need be known of a certificate that is lost.
type CertificateID struct {
	// Holder has a role and a name only.
	Holder Identity
	// LastDay is the start of the day, in UTC, on which the certificate expires.
	LastDay time.Time
	hash    string
}

// NewCertificateID takes the part of a certificate that its authority has signed. The
// signature must stay out: anybody can turn one of ECDSA's into another that is valid too.
func NewCertificateID(holder Identity, expires time.Time, signed []byte) CertificateID {
	sum := sha256.Sum256(signed)
	return CertificateID{Identity{Role: holder.Role, Name: holder.Name}, expires.UTC().Truncate(24 * time.Hour), fmt.Sprintf("%x", sum[:hashBytes])}
}

// String spells the id as ROLE:NAME:DATE:HASH.
func (c CertificateID) String() string {
	return fmt.Sprintf("%s:%s:%s:%s", c.Holder.Role, c.Holder.Name, c.LastDay.Format(time.DateOnly), c.hash)
}

// Expired reports whether the certificate's last day is over.
func (c CertificateID) Expired(now time.Time) bool { return now.After(c.LastDay.AddDate(0, 0, 1)) }

// A name may have colons of its own.
var certificateID = regexp.MustCompile(fmt.Sprintf(`^([a-z]+):(.+):([0-9-]{10}):([0-9a-f]{%d})$`, 2*hashBytes))

// ParseCertificateID reads what String spells. A certificate has one spelling, so ids compare as text.
func ParseCertificateID(text string) (CertificateID, error) {
	if parts := certificateID.FindStringSubmatch(text); parts != nil {
		holder := Identity{Role: Role(parts[1]), Name: parts[2]}
		if day, err := time.Parse(time.DateOnly, parts[3]); err == nil && holder.checkRole() == nil && holder.checkNames() == nil {
			return CertificateID{holder, day, parts[4]}, nil
		}
	}
	return CertificateID{}, fmt.Errorf("%q is not a certificate's id, which is ROLE:NAME:DATE: and %d digits of 0-9 and a-f", prose.Excerpt(text, 100), 2*hashBytes)
}
