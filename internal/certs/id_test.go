package certs

import (
	"bytes"
	"crypto/elliptic"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"
	"testing"

	"github.com/schedd-project/schedd/internal/access"
)

// If (r, s) is an ECDSA signature then so is (r, n-s), which takes no key to work out.
func TestTheIDDoesNotDependOnTheSignature(t *testing.T) {
	a := newAuthority(t)
	files := issue(t, a, order(t, access.Admin))
	issued, err := HolderOf(files.Cert)
	must(t, err)
	chain, _, err := readCertificates(files.Cert)
	must(t, err)

	var certificate struct {
		Signed    asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Signature asn1.BitString
	}
	var signature struct{ R, S *big.Int }
	_, err = asn1.Unmarshal(chain[0].Raw, &certificate)
	must(t, err)
	_, err = asn1.Unmarshal(certificate.Signature.Bytes, &signature)
	must(t, err)
	signature.S.Sub(elliptic.P256().Params().N, signature.S)
	other, err := asn1.Marshal(signature)
	must(t, err)
	certificate.Signature = asn1.BitString{Bytes: other, BitLength: 8 * len(other)}
	twin, err := asn1.Marshal(certificate)
	must(t, err)
	write(t, files.Cert, string(encodeCertificate(twin)))

	accepted, _, memberErr, clientErr := handshake(t, open(t, issue(t, a, order(t, access.Member))), open(t, files), host, GRPC)
	must(t, errors.Join(memberErr, clientErr))
	if bytes.Equal(accepted.peer.chain[0].Raw, chain[0].Raw) {
		t.Fatal("the member was shown the original")
	}
	if got := accepted.Peer().Certificate.ID; got != issued.Certificate.ID {
		t.Errorf("with the other signature the id is %s, and was %s", got, issued.Certificate.ID)
	}
	again, err := HolderOf(issue(t, a, order(t, access.Admin)).Cert)
	if must(t, err); again.Certificate.ID == issued.Certificate.ID {
		t.Error("a new certificate of the same name has the same id")
	}
}
