package v1

import (
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/serving"
)

// process goes over the fields that a host process cannot honour. One whose loss would change
// what the program does or may do is refused; one that is only a hint gets a warning.
func (v *validator) process(path *field.Path, s *RevisionSpec) {
	sort := func(path *field.Path, names []string, refused ...string) {
		for _, name := range names {
			if slices.Contains(refused, name) {
				v.Refusef(path.Child(name), "a process cannot honour this; remove it")
			} else {
				v.Warnf(path.Child(name), "has no effect on a process")
			}
		}
	}
	// supported leaves out what was refused already, as no revision's to set.
	supported := func(names, allowed []string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(allowed, name) })
	}
	pod := s.PodSpec
	if pod.EnableServiceLinks != nil && !*pod.EnableServiceLinks {
		pod.EnableServiceLinks = nil
	}
	if pod.SecurityContext != nil && len(serving.SetFields(pod.SecurityContext)) == 0 {
		pod.SecurityContext = nil
	}
	sort(path, supported(serving.SetFields(&pod, "containers", "runtimeClassName"), podFields),
		"initContainers", "volumes", "securityContext", "hostAliases", "dnsConfig")
	if len(s.Containers) > 1 {
		v.Refusef(path.Child("containers"), "a process runs one command; make a Service or a Deployment for each")
	}
	if len(s.Containers) == 0 {
		return
	}
	c := s.Containers[0]
	path = path.Child("containers").Index(0)
	if c.SecurityContext != nil && len(serving.SetFields(c.SecurityContext)) == 0 {
		c.SecurityContext = nil
	}
	sort(path, supported(serving.SetFields(&c, "name", "command", "args", "workingDir", "env", "envFrom", "ports",
		"readinessProbe", "livenessProbe", "startupProbe"), containerFields), "volumeMounts", "securityContext")
	if len(c.Ports) > 0 && c.Ports[0].ContainerPort != 0 {
		v.Warnf(path.Child("ports").Index(0).Child("containerPort"), "has no effect on a process: each instance must listen on its own $PORT")
	}
	v.processCommand(path, &c)
	for i, e := range c.Env {
		at := path.Child("env").Index(i).Child("valueFrom")
		switch from := e.ValueFrom; {
		case from == nil:
		case from.ResourceFieldRef != nil:
			v.Refusef(at.Child("resourceFieldRef"), "a process has no resources of its own; give a value")
		case from.FieldRef != nil:
			v.fieldOnMachine(at, from.FieldRef)
		}
	}
}

func (v *validator) processCommand(path *field.Path, c *corev1.Container) {
	relative := func(name string) bool { return !filepath.IsAbs(name) && !strings.HasPrefix(name, "$(") }
	switch {
	case len(c.Command) == 0 || c.Command[0] == "":
		v.Refusef(path.Child("command"), "is required with runtimeClassName: process")
	case c.WorkingDir == "" && strings.Contains(c.Command[0], "/") && relative(c.Command[0]):
		v.Refusef(path.Child("command").Index(0), "%q is relative to nothing; set workingDir, or use rouse apply, which knows where the manifest is", c.Command[0])
	}
	if c.WorkingDir != "" && !filepath.IsAbs(c.WorkingDir) {
		v.Refusef(path.Child("workingDir"), "%q is relative; give an absolute path, or use rouse apply, which knows where the manifest is", c.WorkingDir)
	}
}
