package write

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/engine/request"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const certificateField = "certificateId"

func checkCertificateID(c *request.Compiler, id string) {
	if _, err := access.ParseCertificateID(id); err != nil {
		c.Field(certificateField).Fail("%v", err)
	}
}

// denyCertificate does not know who uses a certificate. The server has seen to it that no member does.
func denyCertificate(c *request.Compiler, r *v1.DenyCertificateRequest) Op {
	id := r.GetCertificateId()
	checkCertificateID(c, id)
	return newOp(func(w *Writer) (*v1.DenyCertificateResponse, error) {
		if w.state.AtFirstLevel() {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
				"a deny list needs feature level 2, and the cluster is at 1; upgrade every member, or change the authority")
		}
		list, now := w.state.Denials(), time.Unix(int64(w.state.Clock()), 0)
		if earlier := list.Find(id); earlier != nil {
			return &v1.DenyCertificateResponse{Denial: earlier, Existed: true}, nil
		}
		// No sooner than need be, since a leader whose clock is ahead would let valid certificates back in.
		if len(list) >= denylist.Max {
			list = list.Unexpired(now)
		}
		if len(list) >= denylist.Max {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"the deny list has %d certificates that have not expired, and the most is %d; change the authority, and then take its certificates off the list", len(list), denylist.Max)
		}
		denial := &v1.Denial{CertificateId: id, Time: timestamppb.New(now), Caller: w.tx.Caller}
		w.tx.PutDenials(list.With(denial))
		return &v1.DenyCertificateResponse{Denial: denial}, nil
	})
}

func allowCertificate(c *request.Compiler, r *v1.AllowCertificateRequest) Op {
	id := r.GetCertificateId()
	checkCertificateID(c, id)
	return newOp(func(w *Writer) (*v1.AllowCertificateResponse, error) {
		list := w.state.Denials()
		if !list.Has(id) {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "the certificate %s is not on the deny list", id)
		}
		w.tx.PutDenials(list.Without(id))
		return &v1.AllowCertificateResponse{}, nil
	})
}
