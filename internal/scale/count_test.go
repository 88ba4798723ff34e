package scale

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

func parse[T v1alpha1.ScaledObjectSpec | v1alpha1.ScaledJobSpec](t *testing.T, text string) *T {
	t.Helper()
	spec := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

// queue has a target of 10.
func queue(value float64) Reading {
	return Reading{Metric: "queue", Name: "a", At: start, Sample: Sample{Measures: []Measure{{Value: value, Target: 10}}, Active: value > 0}}
}

func failing(times int) Reading {
	return Reading{Metric: "broken", Name: "b", At: start, Failure: "refused", Failures: times}
}

// cpu has a target of 50%.
func cpu(percent float64, pods, unmeasured int) Reading {
	return Reading{
		Metric: "cpu", Resource: true, Type: autoscalingv2.UtilizationMetricType, At: start, Replicas: pods + unmeasured,
		Sample: Sample{Measures: []Measure{{Value: percent, Target: 50, Pods: pods, Unmeasured: unmeasured}}},
	}
}

func TestCountsOverTime(t *testing.T) {
	type look struct {
		second   int
		readings []Reading
		want     int
	}
	at := func(second, want int, readings ...Reading) look { return look{second, readings, want} }
	behavior := func(rules string) string {
		return "advanced: {horizontalPodAutoscalerConfig: {behavior: {" + rules + "}}}"
	}
	formula := func(text string) string {
		return `triggers: [{type: cron, name: a}, {type: cron, name: b}], advanced: {scalingModifiers: {target: "10", formula: "` + text + `"}}`
	}
	b := queue(20)
	b.Name = "b"
	value := queue(30)
	value.Type, value.Replicas, value.Ready = autoscalingv2.ValueMetricType, 1, 1
	quick := behavior("scaleDown: {stabilizationWindowSeconds: 0}")
	for _, c := range []struct {
		name, spec, annotation string
		replicas               int
		looks                  []look
		why                    string // of the last
	}{
		{"from zero to N at once", "", "", 0, []look{at(0, 0, queue(0)), at(1, 3, queue(25))}, "queue is 25, with a target of 10 a replica"},
		{"a rise doubles each cycle", "", "", 0, []look{at(0, 4, queue(500)), at(14, 4, queue(500)), at(15, 8, queue(500)), at(30, 16, queue(500))}, "policies of scaleUp"},
		{"a behavior adds four", behavior(""), "", 2, []look{at(0, 6, queue(500))}, "policies of scaleUp"},
		{"the bounds", "minReplicaCount: 2, maxReplicaCount: 3", "", 0, []look{at(0, 2, queue(0)), at(1, 3, queue(90))}, "maxReplicaCount"},
		{"the tolerance", quick, "", 10, []look{at(0, 10, queue(109)), at(1, 10, queue(91)), at(2, 12, queue(111))}, "queue is 111"},
		{"a fall waits for five minutes", "", "", 4, []look{at(0, 4, queue(10)), at(299, 4, queue(10)), at(300, 1, queue(10))}, "queue is 10"},
		{"the cooldown", "cooldownPeriod: 60", "", 0, []look{at(0, 3, queue(30)), at(59, 3, queue(0)), at(60, 0, queue(0))}, "no trigger is active"},
		{"the initial cooldown", "initialCooldownPeriod: 60", "", 1, []look{at(59, 1, queue(0)), at(60, 0, queue(0))}, "no trigger is active"},
		{"the idle count", "idleReplicaCount: 0, minReplicaCount: 3, cooldownPeriod: 1", "", 0, []look{at(0, 0, queue(0)), at(1, 3, queue(1)), at(2, 0, queue(0))}, ""},
		{"the least of two policies", behavior("scaleUp: {selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 60}, {type: Percent, value: 100, periodSeconds: 60}]}"),
			"", 4, []look{at(0, 5, queue(500)), at(59, 5, queue(500)), at(60, 6, queue(500))}, ""},
		{"a fall that is disabled", behavior("scaleDown: {selectPolicy: Disabled}"), "", 4, []look{at(0, 4, queue(10)), at(999, 4, queue(10))}, "disabled"},
		{"a Value is applied once", "", "", 1, []look{at(0, 3, value), at(20, 3, value)}, ""},
		{"a failure holds the count", quick, "", 4, []look{at(0, 4, queue(0), failing(1)), at(9999, 4, queue(0), failing(99))}, "broken has no value"},
		{"and lets another raise it", "", "", 0, []look{at(0, 0, queue(0), failing(1)), at(1, 2, queue(20), failing(2))}, ""},
		{"the fallback", "fallback: {failureThreshold: 3, replicas: 2}", "", 0, []look{at(0, 0, failing(3)), at(1, 2, failing(4)), at(999, 2, failing(9))}, "fallback"},
		{"a fallback that keeps more", "fallback: {failureThreshold: 0, replicas: 2, behavior: currentReplicasIfHigher}, " + quick, "", 5, []look{at(0, 5, failing(1))}, "fallback"},
		{"a formula", formula("a + b"), "", 0, []look{at(0, 4, queue(20), b), at(400, 4, queue(0), failing(1))}, "composite-metric has no value"},
		{"a formula with no number", formula("b / a"), "", 2, []look{at(0, 2, queue(0), b), at(999, 2, queue(0), b)}, "has no value"},
		{"a formula as the fallback", formula("b ?? a") + ", fallback: {failureThreshold: 1, replicas: 9, behavior: scalingModifiers}", "", 0,
			[]look{at(0, 0, queue(30), failing(1)), at(1, 3, queue(30), failing(2))}, ""},
		{"cpu", "minReplicaCount: 1", "", 2, []look{at(0, 4, cpu(100, 2, 0))}, "cpu is 100"},
		{"a Pod with no value stops a rise", "minReplicaCount: 1", "", 2, []look{at(0, 2, cpu(100, 1, 1))}, ""},
		{"and a fall", "minReplicaCount: 1, " + quick, "", 2, []look{at(0, 2, cpu(1, 1, 1))}, ""},
		{"cpu keeps nothing awake", "cooldownPeriod: 0", "", 2, []look{at(0, 0, queue(0), cpu(100, 2, 0))}, ""},
		{"a pause", "", "paused=true", 2, []look{at(0, 2, queue(90)), at(999, 2, queue(0))}, "paused"},
		{"a pause at a count", "minReplicaCount: 3", "paused-replicas=0", 5, []look{at(0, 0, queue(90))}, "paused"},
		{"no scale-in", "", "paused-scale-in=true", 0, []look{at(0, 2, queue(20)), at(999, 2, queue(0))}, "scale-in is paused"},
		{"no scale-out", "", "paused-scale-out=true", 0, []look{at(0, 0, queue(20))}, "scale-out is paused"},
		{"forced", "", "force-activation=true", 0, []look{at(999, 1, queue(0))}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			annotations := map[string]string{}
			if key, value, given := strings.Cut(c.annotation, "="); given {
				annotations["autoscaling.keda.sh/"+key] = value
			}
			s := &Scaled{Spec: parse[v1alpha1.ScaledObjectSpec](t, c.spec), Created: start, Replicas: c.replicas}
			s.Options, _ = keda.ReadOptions(annotations)
			var err error
			if s.Formula, err = NewFormula(s.Spec); err != nil {
				t.Fatal(err)
			}
			var count Count
			for _, l := range c.looks {
				s.Readings = l.readings
				if count = Replicas(s, count.History, start.Add(time.Duration(l.second)*time.Second)); count.Desired != l.want {
					t.Fatalf("at %d s: %d, because %s; want %d", l.second, count.Desired, count.Why, l.want)
				}
				s.Replicas = count.Desired
			}
			if !strings.Contains(count.Why, c.why) {
				t.Errorf("the reason is %q, want %q", count.Why, c.why)
			}
		})
	}
}

// A controller looks again only at an event or at Next, so a count that changed earlier would be late.
func TestACountKeepsItsPromisesWhateverIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fewest := rapid.Int32Range(0, 2).Draw(t, "min")
		s := &Scaled{Created: start, Options: keda.Options{PausedReplicas: keda.Unset}, Spec: &v1alpha1.ScaledObjectSpec{
			MinReplicaCount: &fewest, MaxReplicaCount: new(int32(30)), CooldownPeriod: new(rapid.Int32Range(0, 400).Draw(t, "cooldown")),
		}}
		now, count := start, Count{}
		for range 30 {
			now = now.Add(time.Duration(rapid.IntRange(0, 200).Draw(t, "seconds")) * time.Second)
			s.Readings, s.Proof = []Reading{queue(rapid.SampledFrom([]float64{0, 0, 5, 40, 1e3, 1e300}).Draw(t, "value"))}, rapid.SampledFrom([]int{0, 0, 2}).Draw(t, "proof")
			broken := rapid.Bool().Draw(t, "broken")
			if broken {
				s.Readings = append(s.Readings, failing(1))
			}
			count = Replicas(s, count.History, now)
			switch n := count.Desired; {
			case n < int(fewest) || n > 30 || n < s.Proof:
				t.Fatalf("%d is out of bounds", n)
			case broken && n < s.Replicas:
				t.Fatalf("it fell from %d to %d while a trigger fails", s.Replicas, n)
			case s.Readings[0].Active && n == 0:
				t.Fatal("it is active at zero")
			}
			// The write is an event.
			for s.Replicas != count.Desired {
				s.Replicas = count.Desired
				count = Replicas(s, count.History, now)
			}
			before := now.Add(time.Hour)
			if !count.Next.IsZero() {
				before = count.Next.Add(-time.Millisecond)
			}
			if later := Replicas(s, count.History, before); later.Desired != count.Desired {
				t.Fatalf("%d (%s) becomes %d (%s) before %v", count.Desired, count.Why, later.Desired, later.Why, count.Next)
			}
		}
	})
}

func TestNewJobs(t *testing.T) {
	for _, c := range []struct {
		spec     string
		jobs     Jobs
		readings []Reading
		want     int
	}{
		{"", Jobs{}, []Reading{queue(25)}, 3},
		{"", Jobs{2, 0}, []Reading{queue(25)}, 1},
		{"", Jobs{}, []Reading{queue(0), failing(1)}, 0},
		{"maxReplicaCount: 2", Jobs{1, 0}, []Reading{queue(900)}, 1},
		{"minReplicaCount: 2", Jobs{1, 0}, []Reading{queue(0)}, 1},
		{"scalingStrategy: {strategy: accurate}", Jobs{2, 0}, []Reading{queue(30)}, 3},
		{"scalingStrategy: {strategy: accurate}", Jobs{3, 3}, []Reading{queue(30)}, 0},
		{"scalingStrategy: {strategy: eager}, maxReplicaCount: 5", Jobs{3, 0}, []Reading{queue(30)}, 2},
		{`scalingStrategy: {strategy: custom, customScalingQueueLengthDeduction: 1, customScalingRunningJobPercentage: "0.5"}`, Jobs{4, 0}, []Reading{queue(60)}, 3},
		{"", Jobs{}, []Reading{queue(10), queue(50)}, 5},
		{"scalingStrategy: {multipleScalersCalculation: min}", Jobs{}, []Reading{queue(10), queue(50), queue(0)}, 1},
		{"scalingStrategy: {multipleScalersCalculation: avg}", Jobs{}, []Reading{queue(10), queue(50)}, 3},
		{"scalingStrategy: {multipleScalersCalculation: sum}", Jobs{}, []Reading{queue(10), queue(50)}, 6},
	} {
		if got := NewJobs(parse[v1alpha1.ScaledJobSpec](t, c.spec), c.readings, c.jobs); got != c.want {
			t.Errorf("%q with %+v: %d Jobs, want %d", c.spec, c.jobs, got, c.want)
		}
	}
}

func rolling(surge, unavailable string) *appsv1.RollingUpdateDeployment {
	return &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
}

func TestWitnessesAreOneMoreThanMayBeUnavailable(t *testing.T) {
	for unavailable, want := range map[string]int{"0": 1, "25%": 1, "1": 2, "3": 4, "100%": 1} {
		if got := Witnesses(rolling("1", unavailable), 100); got != want {
			t.Errorf("maxUnavailable %s: %d, want %d", unavailable, got, want)
		}
	}
}

func TestARollingUpdateStaysWithinItsLeewayAndEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.SampledFrom([]string{"0", "1", "3", "25%", "100%"})
		update, replicas := rolling(amount.Draw(t, "surge"), amount.Draw(t, "unavailable")), rapid.IntRange(1, 12).Draw(t, "replicas")
		surge, unavailable := Leeway(update, replicas)
		versions := []Version{{replicas, replicas, replicas}, {}}
		for step := 0; versions[0].Live > 0 || versions[1].Available < replicas; step++ {
			Roll(&appsv1.DeploymentStrategy{RollingUpdate: update}, replicas, versions)
			for i := range versions {
				v := &versions[i]
				// Starts and the end of availability are immediate. Readiness and exits take their time.
				v.Live, v.Available = max(v.Live, v.Wanted), min(v.Available, v.Wanted)
				if step > 20 || rapid.Bool().Draw(t, "time passes") {
					v.Live, v.Available = v.Wanted, v.Wanted
				}
			}
			if old, next := versions[0], versions[1]; old.Live+next.Live > replicas+surge || old.Available+next.Available < replicas-unavailable || step > 100 {
				t.Fatalf("step %d: %+v", step, versions)
			}
		}
	})
}
