package v1

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/serving"
)

const (
	needsCluster = "only a cluster can honour this; remove it"
	noEffect     = "has no effect on one machine"
)

// onMachine goes over the fields that a container engine cannot honour, as process does for a process.
func (v *validator) onMachine(path *field.Path, s *RevisionSpec) {
	pod := s.PodSpec
	for _, off := range []**bool{&pod.EnableServiceLinks, &pod.AutomountServiceAccountToken, &pod.ShareProcessNamespace} {
		if *off != nil && !**off {
			*off = nil
		}
	}
	for _, name := range serving.SetFields(&pod, "containers", "initContainers", "volumes", "imagePullSecrets", "runtimeClassName", "securityContext", "hostAliases") {
		if slices.Contains([]string{"hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace", "dnsConfig"}, name) {
			v.Refusef(path.Child(name), needsCluster)
		} else if slices.Contains(podFields, name) {
			v.Warnf(path.Child(name), noEffect)
		}
	}
	if c := s.SecurityContext; c != nil {
		v.refuseAll(path.Child("securityContext"), serving.SetFields(c, "runAsUser", "runAsGroup", "runAsNonRoot", "supplementalGroups", "fsGroup", "fsGroupChangePolicy", "seccompProfile"))
		v.seccomp(path.Child("securityContext"), c.SeccompProfile)
	}
	for i, alias := range s.HostAliases {
		for _, problem := range validation.IsValidIP(path.Child("hostAliases").Index(i).Child("ip"), alias.IP) {
			v.Refusef(path.Child("hostAliases").Index(i).Child("ip"), "%s", problem.Detail)
		}
		for _, name := range alias.Hostnames {
			v.Check(path.Child("hostAliases").Index(i).Child("hostnames"), name, validation.IsDNS1123Subdomain)
		}
	}
	mounts := map[string]int{}
	for _, list := range []struct {
		name       string
		containers []corev1.Container
	}{{"initContainers", s.InitContainers}, {"containers", s.Containers}} {
		for i := range list.containers {
			v.containerOnMachine(path.Child(list.name).Index(i), &list.containers[i], mounts)
		}
	}
	for i := range s.Volumes {
		v.volumeOnMachine(path.Child("volumes").Index(i), &s.Volumes[i], mounts[s.Volumes[i].Name])
	}
}

func (v *validator) refuseAll(path *field.Path, names []string) {
	for _, name := range names {
		v.Refusef(path.Child(name), needsCluster)
	}
}

func (v *validator) seccomp(path *field.Path, profile *corev1.SeccompProfile) {
	if profile != nil {
		v.OneOf(path.Child("seccompProfile", "type"), string(profile.Type), "RuntimeDefault", "Unconfined")
	}
}

func (v *validator) containerOnMachine(path *field.Path, c *corev1.Container, mounts map[string]int) {
	for _, name := range serving.SetFields(c) {
		if strings.HasPrefix(name, "terminationMessage") {
			v.Warnf(path.Child(name), "%s: a status has the last log lines", noEffect)
		}
	}
	if c.SecurityContext != nil {
		v.seccomp(path.Child("securityContext"), c.SecurityContext.SeccompProfile)
	}
	v.refuseAll(path.Child("resources"), serving.SetFields(&c.Resources, "limits", "requests"))
	for i, list := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			switch at := path.Child("resources", []string{"limits", "requests"}[i]).Key(string(name)); name {
			case corev1.ResourceCPU, corev1.ResourceMemory:
			case GPU:
				if _, limited := c.Resources.Limits[GPU]; !limited {
					v.Refusef(at, "needs a limit too")
				}
			case corev1.ResourceEphemeralStorage:
				v.Warnf(at, noEffect)
			default:
				v.Refusef(at, "one machine has only cpu, memory and %s", GPU)
			}
		}
	}
	for i, e := range c.Env {
		switch at := path.Child("env").Index(i).Child("valueFrom"); {
		case e.ValueFrom == nil:
		case e.ValueFrom.FieldRef != nil:
			v.fieldOnMachine(at, e.ValueFrom.FieldRef)
		case e.ValueFrom.ResourceFieldRef != nil:
			ref := e.ValueFrom.ResourceFieldRef
			list, name, _ := strings.Cut(ref.Resource, ".")
			if _, limited := c.Resources.Limits[corev1.ResourceName(name)]; list != "requests" && (list != "limits" || !limited) || ref.ContainerName != "" && ref.ContainerName != c.Name {
				v.Refusef(at.Child("resourceFieldRef"), "on one machine this can name only the container's own requests, and limits that it sets")
			}
		}
	}
	for i, m := range c.VolumeMounts {
		at := path.Child("volumeMounts").Index(i)
		mounts[m.Name] += 1 + min(len(m.SubPath+m.SubPathExpr), 1)
		v.refuseAll(at, serving.SetFields(&m, "name", "mountPath", "readOnly", "subPath", "subPathExpr"))
		v.local(at.Child("subPath"), m.SubPath)
	}
}

func (v *validator) fieldOnMachine(path *field.Path, ref *corev1.ObjectFieldSelector) {
	if name := ref.FieldPath; !strings.HasPrefix(name, "metadata.labels['") && !strings.HasPrefix(name, "metadata.annotations['") {
		v.OneOf(path.Child("fieldRef", "fieldPath"), name, "metadata.name", "metadata.namespace", "status.podIP", "metadata.labels['KEY']", "metadata.annotations['KEY']")
	}
}

func (v *validator) local(path *field.Path, name string) {
	if name != "" && !filepath.IsLocal(name) {
		v.Refusef(path, "%q must be relative, and stay inside the volume", name)
	}
}

func (v *validator) volumeOnMachine(path *field.Path, volume *corev1.Volume, mounts int) {
	var items []corev1.KeyToPath
	switch {
	case volume.Secret != nil:
		items = volume.Secret.Items
	case volume.ConfigMap != nil:
		items = volume.ConfigMap.Items
	case volume.Projected != nil:
		for i, source := range volume.Projected.Sources {
			v.refuseAll(path.Child("projected", "sources").Index(i), serving.SetFields(&source, "secret", "configMap"))
			if source.Secret != nil {
				items = append(items, source.Secret.Items...)
			}
			if source.ConfigMap != nil {
				items = append(items, source.ConfigMap.Items...)
			}
		}
	case volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumMemory:
		if mounts > 1 {
			v.Refusef(path.Child("emptyDir", "medium"), "on one machine a volume in memory can be mounted only once, and whole; remove the medium")
		}
	case volume.EmptyDir != nil:
		v.OneOf(path.Child("emptyDir", "medium"), string(volume.EmptyDir.Medium), "Memory")
		if volume.EmptyDir.SizeLimit != nil {
			v.Warnf(path.Child("emptyDir", "sizeLimit"), noEffect)
		}
	case volume.PersistentVolumeClaim != nil:
		v.Check(path.Child("persistentVolumeClaim", "claimName"), volume.PersistentVolumeClaim.ClaimName, validation.IsDNS1123Subdomain)
	case volume.HostPath != nil:
		if !filepath.IsAbs(volume.HostPath.Path) {
			v.Refusef(path.Child("hostPath", "path"), "%q is not an absolute path", volume.HostPath.Path)
		}
	case volume.CSI != nil, volume.Ephemeral != nil, volume.Image != nil:
		v.refuseAll(path, serving.SetFields(&volume.VolumeSource))
	}
	for _, item := range items {
		v.local(path, item.Path)
	}
}
