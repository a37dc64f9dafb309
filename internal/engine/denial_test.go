package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/denylist"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func certificateID(name string, expires time.Time) string {
	return access.NewCertificateID(access.Identity{Role: access.Node, Name: name}, expires, nil).String()
}

func TestAFullDenyListDropsOnlyWhatHasExpired(t *testing.T) {
	c := newCluster(t)
	deny := func(id string) error {
		_, err := c.try(&v1.DenyCertificateRequest{CertificateId: id})
		return err
	}
	brief, nextYear := certificateID("brief", c.now.Add(72*time.Hour)), c.now.AddDate(1, 0, 0)
	list := denylist.List{}.With(&v1.Denial{CertificateId: brief})
	for i := range denylist.Max - 2 {
		list = list.With(&v1.Denial{CertificateId: certificateID(fmt.Sprint(i), nextYear)})
	}
	b := c.begin()
	b.loop.Tx.PutDenials(list)
	b.loop.Seal()
	c.commit(b.Finish())

	if err := deny(certificateID("last", nextYear)); err != nil {
		t.Fatal(err)
	}
	more := certificateID("more", nextYear)
	if e, _ := apierror.Decode(deny(more)); e.Reason != v1.ErrorReason_ERROR_REASON_TOO_LARGE || !strings.Contains(e.Message, "the most is 1000") {
		t.Errorf("a full list got %v", e)
	}
	if again := must[*v1.DenyCertificateResponse](c, &v1.DenyCertificateRequest{CertificateId: brief}); !again.GetExisted() {
		t.Errorf("a repeat got %v", again)
	}
	c.now = c.now.AddDate(0, 0, 4)
	must[*v1.DenyCertificateResponse](c, &v1.DenyCertificateRequest{CertificateId: more})
	if list := c.leader.Denials(); len(list) != denylist.Max || list.Has(brief) || !list.Has(more) {
		t.Errorf("the list has %d entries; the expired one: %v; the new one: %v", len(list), list.Has(brief), list.Has(more))
	}
}

func TestTheDenyListAndThePauseLeaveEachOtherAlone(t *testing.T) {
	c := newCluster(t)
	expired, valid := certificateID("a", c.now.AddDate(-1, 0, 0)), certificateID("b", c.now.AddDate(1, 0, 0))
	must[*v1.DenyCertificateResponse](c, &v1.DenyCertificateRequest{CertificateId: expired})
	must[*v1.PauseResponse](c, &v1.PauseRequest{})
	must[*v1.DenyCertificateResponse](c, &v1.DenyCertificateRequest{CertificateId: valid})
	must[*v1.AllowCertificateResponse](c, &v1.AllowCertificateRequest{CertificateId: valid, DryRun: true})
	c.failOver()
	list := must[*v1.ListDenialsResponse](c, &v1.ListDenialsRequest{}).GetDenials()
	if len(list) != 2 || list[0].GetCertificateId() != expired || list[1].GetCertificateId() != valid {
		t.Fatalf("the list is %v", list)
	}
	c.expectEqual("the control record", c.leader.Control(), &storagev1.Control{Paused: true, Denials: list})
	must[*v1.ResumeResponse](c, &v1.ResumeRequest{})
	c.expectEqual("the control record after Resume", c.leader.Control(), &storagev1.Control{Denials: list})
}
