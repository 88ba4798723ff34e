package docker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// translate returns the engine's terms for a container, apart from its image, network and mounts.
func translate(pod *corev1.PodSpec, c *corev1.Container, env *runtime.Environment, gpus []int) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Entrypoint: env.ExpandAll(c.Command), Cmd: env.ExpandAll(c.Args), Env: env.List(), WorkingDir: c.WorkingDir,
		// As on a cluster, probes take the place of the image's own check.
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
	// Rouse keeps the log, within its own limits.
	host := &container.HostConfig{LogConfig: container.LogConfig{Type: "none"}, Runtime: ptr.Deref(pod.RuntimeClassName, "")}
	limit(&host.Resources, &c.Resources, gpus)
	secure(config, host, cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(c.SecurityContext, &corev1.SecurityContext{}))
	return config, host
}

func limit(to *container.Resources, from *corev1.ResourceRequirements, gpus []int) {
	// With no swap, as on a cluster.
	to.Memory, to.MemorySwap = from.Limits.Memory().Value(), from.Limits.Memory().Value()
	if milli := from.Limits.Cpu().MilliValue(); milli > 0 {
		to.CPUPeriod, to.CPUQuota = 100_000, max(100*milli, 1000)
	}
	if milli := from.Requests.Cpu().MilliValue(); milli > 0 {
		to.CPUShares = max(milli*1024/1000, 2)
	}
	if len(gpus) > 0 {
		request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
		for _, i := range gpus {
			request.DeviceIDs = append(request.DeviceIDs, strconv.Itoa(i))
		}
		to.DeviceRequests = []container.DeviceRequest{request}
	}
}

func secure(config *container.Config, host *container.HostConfig, pod *corev1.PodSecurityContext, own *corev1.SecurityContext) {
	if user := cmp.Or(own.RunAsUser, pod.RunAsUser); user != nil {
		config.User = fmt.Sprint(*user)
	}
	if group := cmp.Or(own.RunAsGroup, pod.RunAsGroup); group != nil {
		config.User += fmt.Sprint(":", *group)
	}
	for _, group := range pod.SupplementalGroups {
		host.GroupAdd = append(host.GroupAdd, fmt.Sprint(group))
	}
	if pod.FSGroup != nil {
		host.GroupAdd = append(host.GroupAdd, fmt.Sprint(*pod.FSGroup))
	}
	host.ReadonlyRootfs = ptr.Deref(own.ReadOnlyRootFilesystem, false)
	if !ptr.Deref(own.AllowPrivilegeEscalation, true) {
		host.SecurityOpt = append(host.SecurityOpt, "no-new-privileges")
	}
	if profile := cmp.Or(own.SeccompProfile, pod.SeccompProfile); profile != nil && profile.Type == corev1.SeccompProfileTypeUnconfined {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=unconfined")
	}
	if own.Capabilities != nil {
		for _, capability := range own.Capabilities.Add {
			host.CapAdd = append(host.CapAdd, string(capability))
		}
		for _, capability := range own.Capabilities.Drop {
			host.CapDrop = append(host.CapDrop, string(capability))
		}
	}
}

// mustNotBeRoot reports whether runAsNonRoot holds for a container.
func mustNotBeRoot(pod *corev1.PodSpec, c *corev1.Container) bool {
	own, shared := cmp.Or(c.SecurityContext, &corev1.SecurityContext{}), cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
	return ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false)
}

// settleUser fills in the image's user where the spec gives none, and refuses one that may be root where it must not be.
func settleUser(config *container.Config, imageUser string, nonRoot bool) error {
	user, group, hasGroup := strings.Cut(config.User, ":")
	if user == "" {
		if user, _, _ = strings.Cut(cmp.Or(imageUser, "0"), ":"); hasGroup {
			config.User = user + ":" + group
		}
	}
	if id, err := strconv.Atoi(user); nonRoot && (err != nil || id == 0) {
		return &runtime.Impossible{Reason: runtime.InvalidSpec, Message: fmt.Sprintf("runAsNonRoot is set, and the user is %q; give a runAsUser other than 0", user)}
	}
	return nil
}

// probePort is the port that a probe names by number, or 0.
func probePort(p *corev1.Probe) int32 {
	switch {
	case p.HTTPGet != nil:
		return p.HTTPGet.Port.IntVal
	case p.TCPSocket != nil:
		return p.TCPSocket.Port.IntVal
	case p.GRPC != nil:
		return p.GRPC.Port
	}
	return 0
}

// portsOf lists the ports that Rouse must reach.
func portsOf(spec *v1.RevisionSpec) []int32 {
	ports := []int32{spec.ServingPort()}
	for _, c := range spec.Containers {
		for _, p := range runtime.Probes(&c) {
			if port := probePort(p); port > 0 && !slices.Contains(ports, port) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
