package serving

import (
	"errors"
	"fmt"
	"strings"
	"text/template"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/rouse-dev/rouse/internal/option"
)

// Network is config-network.
type Network struct {
	DomainTemplate  *template.Template
	TagTemplate     *template.Template
	HTTPSInFront    bool // something before the gateway ends TLS, so URLs say https
	Redirect        bool
	RolloutDuration time.Duration
}

// nameParts is what a template can use.
type nameParts struct {
	Name, Namespace, Domain, Tag string
	Labels, Annotations          map[string]string
}

func defaultNetwork() Network {
	return Network{
		DomainTemplate: template.Must(template.New("").Parse("{{.Name}}.{{.Namespace}}.{{.Domain}}")),
		TagTemplate:    template.Must(template.New("").Parse("{{.Tag}}-{{.Name}}")),
	}
}

func (n *Network) options() option.Table {
	var rolloutSeconds int
	table := option.Table{
		{Key: "domain-template", Alias: "domainTemplate", Set: setTemplate(&n.DomainTemplate, nameParts{Name: "other", Tag: "tag"})},
		{Key: "tag-template", Alias: "tagTemplate", Set: setTemplate(&n.TagTemplate, nameParts{Name: "name", Tag: "other"})},
		{Key: "default-external-scheme", Alias: "defaultExternalScheme", Set: option.Choice(&n.HTTPSInFront, map[string]bool{"http": false, "https": true})},
		{Key: "http-protocol", Alias: "httpProtocol", Set: setRedirect(&n.Redirect)},
		{Key: "rollout-duration", Alias: "rolloutDuration", Set: func(value string) error {
			err := option.Int(&rolloutSeconds, 0, option.Unbounded)(value)
			n.RolloutDuration = time.Duration(rolloutSeconds) * time.Second
			return err
		}},
		{Key: "autocreate-cluster-domain-claims", Alias: "autocreateClusterDomainClaims", Inert: "a host needs no ClusterDomainClaim; the oldest claim holds it"},
	}
	table = append(table, option.Inert(noIngress, "ingress-class", "ingress.class", "enable-mesh-pod-addressability", "mesh-compatibility-mode")...)
	return append(table, option.Inert(noCertManager,
		"certificate-class", "certificate.class", "namespace-wildcard-cert-selector", "auto-tls", "autoTLS", "external-domain-tls",
		"cluster-local-domain-tls", "internal-encryption", "system-internal-tls")...)
}

// setTemplate takes a template that tells a sample apart from other, as it must tell Routes or tags apart.
func setTemplate(to **template.Template, other nameParts) option.Setter {
	return func(value string) error {
		t, err := parse(value)
		if err != nil {
			return err
		}
		other.Namespace, other.Domain = "namespace", "example.com"
		sample := nameParts{Name: "name", Tag: "tag", Namespace: other.Namespace, Domain: other.Domain}
		first, err := render(t, sample)
		if err != nil {
			return err
		}
		if strings.ContainsAny(first, "/: ") {
			return fmt.Errorf("it gives %q, which is not a host name", first)
		}
		if second, _ := render(t, other); first == second {
			return errors.New("it gives different Routes or tags one name; use {{.Name}}, and {{.Tag}} in tag-template")
		}
		*to = t
		return nil
	}
}

func parse(text string) (*template.Template, error) {
	return template.New("template").Option("missingkey=zero").Parse(text)
}

func render(t *template.Template, parts nameParts) (string, error) {
	var out strings.Builder
	err := t.Execute(&out, parts)
	return out.String(), err
}

func setContainerName(to *string) option.Setter {
	return func(value string) error {
		if _, err := ContainerName(value, &metav1.ObjectMeta{Name: "name", Namespace: "namespace"}); err != nil {
			return err
		}
		*to = value
		return nil
	}
}

// ContainerName fills in one of the container name templates of Defaults for an object.
func ContainerName(text string, owner *metav1.ObjectMeta) (string, error) {
	t, err := parse(text)
	if err != nil {
		return "", err
	}
	return render(t, nameParts{Name: owner.Name, Namespace: owner.Namespace, Labels: owner.Labels, Annotations: owner.Annotations})
}

func (s *Settings) addDomain(fs *Findings, path *field.Path, name, value string) {
	fs.Check(path, name, validation.IsDNS1123Subdomain)
	var rule struct {
		Selector map[string]string `json:"selector"`
		Type     string            `json:"type"`
	}
	if err := yaml.UnmarshalStrict([]byte(value), &rule); err != nil {
		fs.Refusef(path, `must be empty, or "selector:" with labels under it: %v`, err)
	}
	if rule.Type != "" {
		fs.Warnf(path, "type has no effect: %s", noCertManager)
	}
	s.Domains = append(s.Domains, Selection{Name: name, Selector: rule.Selector})
}

// DomainFor picks the domain for a Route with these labels: the most specific match, else fallback.
func (s *Settings) DomainFor(routeLabels map[string]string, fallback string) string {
	if routeLabels[VisibilityLabel] == ClusterLocal {
		return ClusterDomain
	}
	return selected(s.Domains, routeLabels, fallback)
}

// Host returns the host name, under domain, of a Route or of one of its tags.
func (n *Network) Host(route *metav1.ObjectMeta, tag, domain string) (string, error) {
	parts := nameParts{Name: route.Name, Namespace: route.Namespace, Domain: domain, Tag: tag, Labels: route.Labels, Annotations: route.Annotations}
	var err error
	if tag != "" {
		if parts.Name, err = render(n.TagTemplate, parts); err != nil {
			return "", fmt.Errorf("tag-template: %w", err)
		}
	}
	host := parts.Name + "." + parts.Namespace + "." + ClusterDomain
	if domain != ClusterDomain {
		if host, err = render(n.DomainTemplate, parts); err != nil {
			return "", fmt.Errorf("domain-template: %w", err)
		}
		// A template can take text from labels and annotations, which users choose.
		if IsClusterLocal(host) {
			return "", fmt.Errorf("domain-template gives %q, and cluster-local names are reserved", host)
		}
	}
	if len(validation.IsDNS1123Subdomain(host)) > 0 {
		return "", fmt.Errorf("%q is not a host name; check the templates in config-network", host)
	}
	return host, nil
}

// IsClusterLocal reports whether host is under the cluster's own domain.
func IsClusterLocal(host string) bool {
	return strings.HasSuffix("."+host, ".cluster.local")
}
