package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rouse-dev/rouse/api/serving"
)

const servedSources = "Rouse has secretTargetRef, configMapTargetRef, env and the podIdentity aws. " +
	"Copy the value to a Secret, or leave the credentials to a scaler of your own, with a trigger of type external"

// Validate returns all that is wrong with a TriggerAuthentication.
func (a *TriggerAuthentication) Validate(settings *serving.Settings) serving.Findings {
	fs := a.Spec.Validate()
	if a.Spec.UsesIdentity() && !settings.Triggers.LendsIdentityTo(a.Namespace) {
		fs.Warnf(specPath.Child("podIdentity"), "its triggers fail until %s in config-rouse lists this namespace", serving.IdentitySetting)
	}
	return fs
}

// Validate returns all that is wrong with a ClusterTriggerAuthentication.
func (a *ClusterTriggerAuthentication) Validate(*serving.Settings) serving.Findings {
	return a.Spec.Validate()
}

// UsesIdentity reports whether it asks for Rouse's cloud identity.
func (s *AuthenticationSpec) UsesIdentity() bool {
	return s.PodIdentity != nil && s.PodIdentity.Provider != "none" && s.PodIdentity.Provider != ""
}

// Validate returns all that is wrong with the spec of either kind.
func (s *AuthenticationSpec) Validate() (fs serving.Findings) {
	for _, name := range serving.SetFields(&s.UnservedSources) {
		fs.Refusef(specPath.Child(name), "is not served; %s", servedSources)
	}
	for i, e := range s.Env {
		if e.Parameter == "" || e.Name == "" {
			fs.Refusef(specPath.Child("env").Index(i), "needs a parameter and a name")
		}
	}
	check := func(list string, parameters []KeyParameter) {
		for i, p := range parameters {
			if path := specPath.Child(list).Index(i); p.Parameter == "" || p.Name == "" || p.Key == "" {
				fs.Refusef(path, "needs a parameter, a name and a key")
			} else {
				fs.Check(path.Child("name"), p.Name, validation.IsDNS1123Subdomain)
			}
		}
	}
	check("configMapTargetRef", s.ConfigMapTargetRef)
	check("secretTargetRef", s.SecretTargetRef)

	identity, path := s.PodIdentity, specPath.Child("podIdentity")
	switch {
	case identity == nil:
	case !slices.Contains([]string{"none", "aws", "aws-eks"}, identity.Provider):
		fs.Refusef(path.Child("provider"), "%q is not served; %s", identity.Provider, servedSources)
	case identity.IdentityOwner != "" && identity.IdentityOwner != "keda":
		fs.Refusef(path.Child("identityOwner"), "Rouse does not look up the workload's role; give it as roleArn")
	default:
		for _, name := range serving.SetFields(identity, "provider", "roleArn", "externalID", "identityOwner") {
			fs.Refusef(path.Child(name), "is for another cloud than aws; remove it")
		}
	}
	return fs
}
