package runtime

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/rand"
)

// workerInfix comes between a Deployment's name and a version. No revision's name has it, so the two never share a pool or a log.
const workerInfix = "."

// WorkerName names the ReplicaSet of a Deployment's version.
func WorkerName(deployment, version string) string { return deployment + workerInfix + version }

// DeploymentOf undoes WorkerName. It fails for the name of a revision.
func DeploymentOf(name string) (deployment string, ok bool) {
	i := strings.LastIndex(name, workerInfix)
	return name[:max(i, 0)], i > 0
}

// instanceInfix makes the names of instances look like those of Knative's Pods, which scripts match.
const instanceInfix = "-deployment"

// NewInstanceName returns a name for a new instance of a revision.
func NewInstanceName(revision string) string { return AllInstances(revision) + "-" + rand.String(8) }

// AllInstances is the name that stands for every instance of a revision.
func AllInstances(revision string) string { return revision + instanceInfix }

// ParseInstanceName takes a name apart. The id of AllInstances is empty.
func ParseInstanceName(name string) (revision, id string, ok bool) {
	i := strings.LastIndex(name, instanceInfix)
	if i <= 0 {
		return "", "", false
	}
	return name[:i], strings.TrimPrefix(name[i+len(instanceInfix):], "-"), true
}
