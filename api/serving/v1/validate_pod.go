package v1

import (
	"math"
	pathpkg "path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/serving"
)

func (v *validator) unsupported(path *field.Path, names []string) {
	if v.worker {
		v.refuseAll(path, names)
		return
	}
	for _, name := range names {
		v.Refusef(path.Child(name), "a revision cannot set this; remove it")
	}
}

func (v *validator) needsFlag(path *field.Path, used, allowed bool, flag string) {
	if used && !allowed {
		v.Refusef(path, `gives access to the host; remove it, or set %s: "enabled" in config-features`, flag)
	}
}

func (v *validator) pod(path *field.Path, s *RevisionSpec) {
	features := &v.settings.Features
	v.unsupported(path, serving.SetFields(&s.PodSpec, podFields...))
	// No flag would help a container on one machine, so there these are refused outright.
	if v.settings.OnCluster || s.IsProcess() {
		v.needsFlag(path.Child("hostNetwork"), s.HostNetwork, features.HostNetwork, "kubernetes.podspec-hostnetwork")
		v.needsFlag(path.Child("hostPID"), s.HostPID, features.HostPID, "kubernetes.podspec-hostpid")
		v.needsFlag(path.Child("hostIPC"), s.HostIPC, features.HostIPC, "kubernetes.podspec-hostipc")
	}
	if at, complaints := path.Child("serviceAccountName"), validation.IsDNS1123Subdomain(s.ServiceAccountName); s.ServiceAccountName != "" && len(complaints) > 0 {
		// Knative's specification fixes the order of these parts.
		v.Refusef(at, "invalid value %s: %s\n%s", s.ServiceAccountName, at, strings.Join(complaints, "\n"))
	}
	if c := s.SecurityContext; c != nil {
		v.ids(path.Child("securityContext"), c.RunAsUser, c.RunAsGroup)
	}

	ports := 0
	names, mounted := map[string]bool{}, map[string]bool{}
	each := func(list string, containers []corev1.Container) {
		for i := range containers {
			c, at := &containers[i], path.Child(list).Index(i)
			if names[c.Name] {
				v.Refusef(at.Child("name"), "%q names two containers", c.Name)
			}
			names[c.Name] = true
			ports += len(c.Ports)
			v.container(at, c, s)
			v.mounts(at.Child("volumeMounts"), c.VolumeMounts, s.Volumes, mounted)
		}
	}
	each("containers", s.Containers)
	each("initContainers", s.InitContainers)
	switch {
	case len(s.Containers) == 0:
		v.Refusef(path.Child("containers"), "needs a container")
	case v.worker:
	case ports > 1:
		v.Refusef(path.Child("containers"), "has %d ports; declare only the one that takes requests", ports)
	case s.ServingContainer() == nil:
		v.Refusef(path.Child("containers"), "has several containers and no port; declare a port on the one that takes requests")
	}
	v.volumes(path.Child("volumes"), s.Volumes, mounted)
	switch onCluster := v.settings.OnCluster; {
	case s.IsProcess() && onCluster:
		v.Refusef(path.Child("runtimeClassName"), "process is for one machine only; on a cluster, remove it and give an image")
	case s.IsProcess():
		v.process(path, s)
	case !onCluster:
		v.onMachine(path, s)
	}
}

func (v *validator) container(path *field.Path, c *corev1.Container, s *RevisionSpec) {
	v.unsupported(path, serving.SetFields(c, containerFields...))
	v.Check(path.Child("name"), c.Name, validation.IsDNS1123Label)
	if c.Name == "queue-proxy" && !v.worker {
		v.Refusef(path.Child("name"), "queue-proxy is reserved; choose another name")
	}
	switch {
	case c.Image == "" && !s.IsProcess():
		v.Refusef(path.Child("image"), "is required; to run a command with no image, set runtimeClassName: process")
	case strings.ContainsAny(c.Image, " \t\n"):
		v.Refusef(path.Child("image"), "%q has white space in it", c.Image)
	}
	v.OneOf(path.Child("imagePullPolicy"), string(c.ImagePullPolicy), "Always", "IfNotPresent", "Never")
	v.OneOf(path.Child("terminationMessagePolicy"), string(c.TerminationMessagePolicy), "File", "FallbackToLogsOnError")
	for i := range c.Ports {
		v.port(path.Child("ports").Index(i), &c.Ports[i])
	}
	for name, request := range c.Resources.Requests {
		if limit, set := c.Resources.Limits[name]; request.Sign() < 0 || set && request.Cmp(limit) > 0 {
			v.Refusef(path.Child("resources", "requests").Key(string(name)), "%s is not from 0 to the limit", request.String())
		}
	}
	v.environment(path, c, c == s.ServingContainer() && (!v.worker || s.IsProcess()))
	v.probes(path, c, s.IsProcess())
	if sc := c.SecurityContext; sc != nil {
		v.security(path.Child("securityContext"), sc)
	}
}

func (v *validator) port(path *field.Path, p *corev1.ContainerPort) {
	v.unsupported(path, serving.SetFields(p, "name", "containerPort", "protocol"))
	if !v.worker {
		v.OneOf(path.Child("name"), p.Name, "http1", "h2c")
		v.OneOf(path.Child("protocol"), string(p.Protocol), "TCP")
	}
	if p.ContainerPort < 0 || p.ContainerPort > math.MaxUint16 {
		v.Refusef(path.Child("containerPort"), "%d is not a port", p.ContainerPort)
	}
}

func (v *validator) environment(path *field.Path, c *corev1.Container, takesRequests bool) {
	for i, e := range c.Env {
		at := path.Child("env").Index(i)
		v.Check(at.Child("name"), e.Name, validation.IsRelaxedEnvVarName)
		if e.Name == "PORT" && takesRequests || !v.worker && slices.Contains([]string{"K_SERVICE", "K_CONFIGURATION", "K_REVISION"}, e.Name) {
			v.Refusef(at.Child("name"), "Rouse sets %s itself; remove it", e.Name)
		}
		from := e.ValueFrom
		if from == nil {
			continue
		}
		v.unsupported(at.Child("valueFrom"), serving.SetFields(from, "secretKeyRef", "configMapKeyRef", "fieldRef", "resourceFieldRef"))
		switch secret, configMap := from.SecretKeyRef, from.ConfigMapKeyRef; {
		case e.Value != "" || len(serving.SetFields(from)) != 1:
			v.Refusef(at, "needs either a value or one source under valueFrom")
		case secret != nil && (secret.Name == "" || secret.Key == ""), configMap != nil && (configMap.Name == "" || configMap.Key == ""):
			v.Refusef(at.Child("valueFrom"), "needs a name and a key")
		}
	}
	for i, e := range c.EnvFrom {
		secret, configMap := e.SecretRef, e.ConfigMapRef
		if (secret == nil) == (configMap == nil) || secret != nil && secret.Name == "" || configMap != nil && configMap.Name == "" {
			v.Refusef(path.Child("envFrom").Index(i), "needs exactly one of secretRef and configMapRef, with a name")
		}
	}
}

func (v *validator) security(path *field.Path, sc *corev1.SecurityContext) {
	v.unsupported(path, serving.SetFields(sc, securityFields...))
	v.ids(path, sc.RunAsUser, sc.RunAsGroup)
	if sc.Privileged != nil && *sc.Privileged {
		v.Refusef(path.Child("privileged"), "an instance cannot be privileged; remove it")
	}
	if sc.Capabilities != nil {
		// The restricted Pod Security profile allows this one capability too.
		beyondBinding := slices.ContainsFunc(sc.Capabilities.Add, func(c corev1.Capability) bool { return c != "NET_BIND_SERVICE" })
		v.needsFlag(path.Child("capabilities", "add"), beyondBinding, v.settings.Features.AddCapabilities, "kubernetes.containerspec-addcapabilities")
	}
}

func (v *validator) ids(path *field.Path, user, group *int64) {
	check := func(name string, id *int64) {
		if id != nil && (*id < 0 || *id > math.MaxInt32) {
			v.Refusef(path.Child(name), "%d is not from 0 to %d", *id, math.MaxInt32)
		}
	}
	check("runAsUser", user)
	check("runAsGroup", group)
}

func (v *validator) mounts(list *field.Path, mounts []corev1.VolumeMount, volumes []corev1.Volume, mounted map[string]bool) {
	taken := map[string]bool{}
	for i, m := range mounts {
		path, target := list.Index(i), pathpkg.Clean(m.MountPath)
		mounted[m.Name] = true
		if !slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == m.Name }) {
			v.Refusef(path.Child("name"), "there is no volume %q; add it under volumes", m.Name)
		}
		switch {
		case !pathpkg.IsAbs(target):
			v.Refusef(path.Child("mountPath"), "%q is not an absolute path", m.MountPath)
		case target == "/" || target == "/dev" || target == "/dev/log":
			v.Refusef(path.Child("mountPath"), "%s is reserved; mount it elsewhere", target)
		case taken[target]:
			v.Refusef(path.Child("mountPath"), "%s has two mounts", target)
		}
		taken[target] = true
		v.needsFlag(path.Child("mountPropagation"), m.MountPropagation != nil && v.settings.OnCluster, v.settings.Features.MountPropagation, "kubernetes.podspec-volumes-mount-propagation")
	}
}

func (v *validator) volumes(list *field.Path, volumes []corev1.Volume, mounted map[string]bool) {
	seen := map[string]bool{}
	for i := range volumes {
		volume, path := &volumes[i], list.Index(i)
		v.Check(path.Child("name"), volume.Name, validation.IsDNS1123Label)
		if seen[volume.Name] {
			v.Refusef(path.Child("name"), "%q names two volumes", volume.Name)
		}
		seen[volume.Name] = true
		if !mounted[volume.Name] && !v.worker {
			v.Refusef(path, "no container mounts %q; mount it or remove it", volume.Name)
		}
		if sources := serving.SetFields(&volume.VolumeSource); len(sources) != 1 || !slices.Contains(volumeSources, sources[0]) {
			v.Refusef(path, "needs exactly one of %s", strings.Join(volumeSources, ", "))
		}
		v.needsFlag(path.Child("hostPath"), volume.HostPath != nil, v.settings.Features.HostPath, "kubernetes.podspec-volumes-hostpath")
	}
}
