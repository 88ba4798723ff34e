package verdict

import (
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

// TLS is what is known about serving a host over HTTPS.
type TLS struct {
	Listening bool   // the gateway has a listener for it
	InFront   bool   // something before the gateway does it
	Redirect  bool   // the host asks for it
	Secret    string // the host's own certificate, if it names one
	Loaded    bool   // the gateway has a certificate for the host
	Problem   error  // why the Secret as it is now cannot be used
}

// Secure reports whether the host can be reached over HTTPS.
func (t TLS) Secure() bool { return t.InFront || t.Listening && t.Loaded }

// Condition is the host's CertificateProvisioned.
func (t TLS) Condition() v1.Condition {
	switch {
	case t.Listening && t.Loaded && t.Problem != nil:
		return noted(CertificateNotRenewed, "The last good certificate is still served: %v.", t.Problem)
	case t.Listening && t.Loaded:
		return noted(CertificateExternallyProvided, "The certificate comes from a Secret.")
	case t.Secret != "" && !t.Listening:
		return failed(CertificateProvisionFailed, "Rouse has no HTTPS listener; start it with --listen-tls.")
	case t.Secret != "" && t.Problem != nil:
		return failed(CertificateProvisionFailed, "%s.", capitalized(t.Problem.Error()))
	case t.Secret != "":
		return open(CertificateNotReady, "Waiting for the Secret %s.", t.Secret)
	case t.Listening && t.Problem != nil:
		return noted(HTTPDowngrade, "Only HTTP is served: %v.", t.Problem)
	case t.Redirect && !t.InFront:
		return noted(HTTPDowngrade, "HTTP is not redirected, because there is no HTTPS to redirect to: that needs --listen-tls, and a certificate for the host.")
	}
	return noted(TLSNotEnabled, "The gateway serves this host over HTTP.")
}
