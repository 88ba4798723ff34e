// Package runtime is what a pool needs of whatever runs its instances.
package runtime

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

// Runtime starts single instances.
type Runtime interface {
	// Start returns once the instance exists, which may be long before it answers.
	// Cancelling ctx abandons the start. A program may be at work by then; the instance is then returned all the same,
	// to be stopped with its grace. Once Start has returned, ctx means nothing.
	// An error is taken to be one that may pass, unless it is an *Impossible.
	// progress may be told what a slow start is doing.
	Start(ctx context.Context, template *Template, name string, progress func(string)) (Instance, error)
}

// Template is what all instances of a revision have in common.
type Template struct {
	Revision types.NamespacedName
	UID      types.UID
	// Labels and Annotations are those for an instance.
	Labels, Annotations map[string]string
	Spec                v1.RevisionSpec
	// Images are the digests that the revision is pinned to, by container.
	Images map[string]string
	// Resolve, if not empty, asks for the tags of the others to be looked up, once for each value.
	Resolve string
	// Worker holds for a Deployment's ReplicaSet, which stands in for a revision. It is sent no requests, and need not listen.
	Worker bool
}

// Main is the container whose readiness, exit code and output are the instance's.
func (t *Template) Main() *corev1.Container {
	if t.Worker {
		return &t.Spec.Containers[0]
	}
	return t.Spec.ServingContainer()
}

// Instance is one running copy of a revision.
type Instance interface {
	// Address is the host and port that take requests.
	Address() string
	// Exec runs a probe's command as the instance would, and fails unless that exits with 0.
	Exec(ctx context.Context, command []string) error
	// Stop sends SIGTERM, and SIGKILL once grace has passed. It does not wait.
	Stop(grace time.Duration)
	// Done is closed when nothing of the instance is left.
	Done() <-chan struct{}
	// ExitCode may be called once Done is closed. It is 128 plus the number of the signal, if one ended the instance.
	ExitCode() int
	// LastLines is the end of what the instance has printed, without the values of Secrets.
	LastLines() string
}

// Isolated is an instance that is made from images, and has a network of its own.
type Isolated interface {
	Instance
	// AddressOf is Address for another port.
	AddressOf(port int32) string
	// Proxied reports whether something accepts connections in the program's place.
	Proxied() bool
	// Images returns, by container, names that will always mean the images that it runs, where there are such.
	Images() map[string]string
}

// Lingering is an instance that takes a while to clear away.
type Lingering interface {
	// Ending is closed as soon as it can take no more requests.
	Ending() <-chan struct{}
	// Cause may be called once Done is closed. It is nil if the program simply exited, and may be a Lost.
	Cause() error
}

// OutOfMemory is the cause of a container's end.
func OutOfMemory(container string) error {
	return fmt.Errorf("its container %s ran out of memory; raise resources.limits.memory", container)
}

// Impossible is a start that is certain to fail again until somebody changes something.
type Impossible struct {
	Reason  string // for a condition
	Message string
}

func (e *Impossible) Error() string { return e.Message }

// Reasons for Impossible.
const (
	ContainerMissing   = "ContainerMissing"
	RuntimeUnavailable = "RuntimeUnavailable"
	InvalidSpec        = "InvalidSpec"
)

// Missing says that an image or a command certainly does not exist.
func Missing(format string, args ...any) error {
	return &Impossible{Reason: ContainerMissing, Message: fmt.Sprintf(format, args...)}
}
