package explain

import (
	"cmp"
	"fmt"
	"strings"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// remedies are by reason. Each begins a sentence.
var remedies = map[string]string{
	runtime.ContainerMissing:         "mend the name of the image or command, or put it in place",
	runtime.RuntimeUnavailable:       "install or start a container engine",
	runtime.InvalidSpec:              "mend the field that is named",
	verdict.ProgressDeadlineExceeded: "remove what it was waiting for or, if it is only slow, raise the progress deadline",
	verdict.RevisionNameTaken:        "give the template another name, or none",
	verdict.RevisionMissing:          "have spec.traffic name a revision that exists",
	verdict.NotOwned:                 "delete the object that has the same name",
	verdict.DomainAlreadyClaimed:     "delete the object that holds the host, or choose another",
}

func remedy(reason, logs string) string {
	if strings.HasPrefix(reason, "ExitCode") {
		return "see with " + logs + " why the program ends, and mend that"
	}
	return cmp.Or(remedies[reason], "mend what is named above")
}

// failure prefers a revision's own words, since the Service's reason only says that one has failed.
func (s *Service) failure() Failure {
	for _, r := range s.Revisions {
		c := r.Status.Condition(v1.Ready)
		if c.IsFalse() && (r.Name == s.Status.LatestCreatedRevisionName || names(s.Status.Traffic, r) || names(s.Spec.Traffic, r)) {
			return Failure{c.Reason, fmt.Sprintf("%s failed (%s). %s", r.Name, c.Reason, c.Message), fmt.Sprintf(
				"%s. Then deploy again or, if the manifest is right as it is, run rouse retry %s -n %s.", remedy(c.Reason, "rouse logs "+r.Name), s.Name, s.Namespace)}
		}
	}
	c := standing(s.Service)
	return Failure{c.Reason, c.Message, remedy(c.Reason, "rouse logs "+s.Name) + "."}
}
