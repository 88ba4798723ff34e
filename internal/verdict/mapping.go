package verdict

import (
	"time"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
)

// Mapping is what is known about a DomainMapping.
type Mapping struct {
	URL string
	// Target is the Route that it leads to, or nil if there is none.
	Target            *v1.Route
	Unserved, Pending string
	Certificate       v1.Condition
}

// DomainMapping returns a DomainMapping's next status, and how soon time alone may change it.
func DomainMapping(m *v1beta1.DomainMapping, f Mapping, now time.Time) (status v1beta1.DomainMappingStatus, again time.Duration) {
	claimed, resolved, ingress := holds, holds, holds
	if f.Unserved != "" {
		claimed = failed(DomainAlreadyClaimed, "%s", f.Unserved)
	}
	if ref := m.Spec.Ref; f.Target == nil {
		resolved, again = afterGrace(failed(ResolveFailed, "%s %s does not exist.", ref.Kind, ref.Name), m.Status.Condition(v1.ReferenceResolved), now)
	}
	if f.Unserved != "" || f.Target == nil || len(f.Target.Status.Traffic) == 0 {
		ingress = open(IngressNotConfigured, "The host leads to no ready revision yet.")
	} else if f.Pending != "" {
		ingress, again = open(IngressNotConfigured, "%s", f.Pending), pendingFor(m.Status.Condition(v1.IngressReady), now)
	}
	status.URL, status.Address = f.URL, &v1.Addressable{URL: f.URL}
	status.Status = conclude(&m.Status.Status, m.Generation, now, as(v1.DomainClaimed, claimed),
		as(v1.ReferenceResolved, resolved), as(v1.IngressReady, ingress), as(v1.CertificateProvisioned, f.Certificate))
	return status, again
}
