package trigger

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

func TestMistakesInMetadata(t *testing.T) {
	for text, want := range map[string]string{
		"promethus":   `did you mean "prometheus"?`,
		"azure-queue": "redis-streams (for any other source, run a scaler of your own, and use external)",
		"redis":       "[listName]: is required",
		"redis address=a:1 listName=a listLenght=5":                 `did you mean "listLength"?`,
		"redis address=a:1 listName=a listLength=five":              "[listLength]",
		"redis address=a:1 listName=a listLength=0":                 "[listLength]",
		"redis address=a:1 listName=a listLength=NaN":               "[listLength]",
		"redis address=a:1 listName=a password=x":                   "",
		"redis address=a listName=a":                                "is not a host and a port",
		"redis addressFromEnv=A listName=a metricName=old":          "warning",
		"postgresql query=a targetQueryValue=1 connection=host=a":   "give it as connectionFromEnv or in a TriggerAuthentication",
		"prometheus serverAddress=file:///etc query=a threshold=1":  "is not a URL",
		"rabbitmq host=amqp://a queueName=a useRegex=true":          "must be http",
		"kafka bootstrapServers=a:1 consumerGroup=a sasl=gssapi":    "Kerberos is not served",
		"kafka bootstrapServers=a:1 consumerGroup=a sasl=plaintext": "[username]: is required with sasl",
		"cron timezone=Mars start=a end=b desiredReplicas=1":        "is not a time zone",
		"external scalerAddress=a:1 whatever=1":                     "",
		"external scalerAddress=unix:/run/docker.sock":              "is not a host and a port",
		"aws-sqs-queue queueURL=a awsRegion=a":                      "[awsSecretAccessKey]: is required",
		"cpu value=lots":                                            "is not a percentage",
	} {
		words := strings.Fields(text)
		spec, _ := describe(words[0], words[1:]...)
		findings := Check(&spec, nil)
		got := fmt.Sprint(findings.Mistakes())
		if len(findings.Warnings()) > 0 && len(findings) == 1 {
			got = "warning"
		}
		if !strings.Contains(got, want) || want == "" && len(findings) > 0 {
			t.Errorf("%s: got %s, want %q", text, got, want)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add(uint8(2), "start=30 6 * * 1-5\nend=0 0 * * *\ntimezone=UTC\ndesiredReplicas=1")
	f.Add(uint8(5), "partitionLimitation=1-3,7\ntopic=a")
	f.Add(uint8(8), "format=prometheus\nvalueLocation=a{b=\"c\"}\nurl=http://a")
	f.Add(uint8(11), "auth:connection=host=a password='b\\'c'\nquery=a")
	f.Add(uint8(13), "host=amqp://a:b@c/%2F\nqueueName=a")
	f.Fuzz(func(t *testing.T, kind uint8, keys string) {
		spec, v := describe(Types()[int(kind)%len(Types())], strings.Split(keys, "\n")...)
		Check(&spec, nil)
		read, p := build(&spec, &credentials{parameters: v.secret}, nil)
		if name := Unread([]v1alpha1.Trigger{spec})[0].Metric; name == "" || read == nil && len(p.Mistakes()) == 0 {
			t.Errorf("it is named %q, and has neither a reader nor a mistake", name)
		}
	})
}

func TestRedactionKnowsTheFormsOfASecret(t *testing.T) {
	const password = `pa ss/"w0rd`
	for _, keys := range [][]string{
		{"redis", "address=a:1", "listName=a", "password=" + password},
		{"rabbitmq", "queueName=a", "host=amqp://me:" + url.PathEscape(password) + "@host"},
		{"mysql", "auth:connectionString=me:" + strings.ReplaceAll(password, "/", "") + "@tcp(a:1)/db", "auth:password=" + password},
		{"prometheus", "customHeaders=X-Key=" + password},
	} {
		spec, v := describe(keys[0], keys[1:]...)
		_, p := build(&spec, &credentials{parameters: v.secret}, nil)
		said := fmt.Sprintf("refused %s and %q and %s and %s", password, password, url.QueryEscape(password), url.PathEscape(password))
		if got := p.redact(said); strings.Contains(got, "w0rd") || !strings.HasPrefix(got, "refused ") {
			t.Errorf("%v: %s", keys, got)
		}
	}
}

func TestATriggerCannotUseWhatIsRousesOwn(t *testing.T) {
	t.Setenv("ROUSES_OWN", "127.0.0.1:1")
	newProbe(t, "redis", "listName=a", "addressFromEnv=ROUSES_OWN").fails(`has no value for the variable "ROUSES_OWN"`)
	for _, connection := range []string{"host=127.0.0.1 user=a sslkey=/etc/hostname", "postgres://a@127.0.0.1:1/a?passfile=/etc/hostname", "host=127.0.0.1 user=a service=a"} {
		newProbe(t, "postgresql", "query=a", "targetQueryValue=1", "auth:connection="+connection).fails("one of Rouse's own files")
	}
	newProbe(t, "mysql", "query=a", "queryValue=1", "auth:connectionString=a@unix("+t.TempDir()+"/socket)/a").fails("Rouse's own files or sockets")

	// These are only judged, and never dialled.
	spec, _ := describe("aws-sqs-queue", "queueURL=a", "awsRegion=a", "identityOwner=operator")
	for _, lent := range []bool{false, true} {
		if _, p := build(&spec, &credentials{lent: lent}, nil); strings.Contains(fmt.Sprint(p.Mistakes()), "is not lent") == lent {
			t.Errorf("lent: %v, but %v", lent, p.Mistakes())
		}
	}
	for address, want := range map[string]bool{"169.254.0.1": true, "::ffff:169.254.0.1": true, "fe80::1%lo": true, "fd00:ec2::1": true, "10.0.0.1": false, "127.0.0.1": false} {
		if offLimits(netip.MustParseAddr(address)) != want {
			t.Errorf("%s is off limits: %v", address, !want)
		}
	}
}

// T5. The clock moves only to the times that the window itself names, so none may be missed.
func TestCronWindows(t *testing.T) {
	for _, c := range []struct{ start, end, from, want string }{
		{"30 6 * * 1-5", "10 22 * * *", "2027-01-07", "Thu 06:30 on, Thu 22:10 off, Fri 06:30 on, Fri 22:10 off, Mon 06:30 on, Mon 22:10 off"},
		{"30 6 * * 1-5", "10 22 * * *", "2027-03-26", "Fri 06:30 on, Fri 22:10 off, Mon 06:30 on, Mon 22:10 off"},
		{"30 6 * * 1-5", "10 22 * * *", "2027-10-29", "Fri 06:30 on, Fri 22:10 off, Mon 06:30 on, Mon 22:10 off"},
		{"30 2 * * *", "0 4 * * *", "2027-03-28", "Sun 03:00 on, Sun 04:00 off, Mon 02:30 on"},
		{"15 2 * * *", "45 2 * * *", "2027-10-31", "Sun 02:15 on, Sun 02:45 off, Mon 02:15 on"},
		{"0 22 * * *", "0 6 * * *", "2027-01-07", "Thu 00:00 on, Thu 06:00 off, Thu 22:00 on"},
	} {
		zone, err := time.LoadLocation("Europe/Paris")
		must(t, err)
		w := window{zone: zone}
		must(t, setSchedule(&w.start)(c.start))
		must(t, setSchedule(&w.end)(c.end))
		now, err := time.ParseInLocation(time.DateOnly, c.from, zone)
		must(t, err)
		var changes []string
		for was := false; len(changes) <= strings.Count(c.want, ","); {
			open, until := w.at(now)
			if open != was {
				changes, was = append(changes, now.In(zone).Format("Mon 15:04 ")+map[bool]string{true: "on", false: "off"}[open]), open
			}
			for ; now.Before(until); now = now.Add(5 * time.Minute) {
				if still, _ := w.at(now); still != open {
					t.Fatalf("%+v changes at %v, before %v", c, now, until)
				}
			}
		}
		if got := strings.Join(changes, ", "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
