//go:build brokers

package trigger

import (
	"bufio"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/rouse-dev/rouse/internal/harness/brokers"
	"github.com/rouse-dev/rouse/internal/identity"
)

// comesTo is gives for a source whose figures lag.
func (p *probe) comesTo(want string) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); summary(p.read()) != want && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	p.gives(want)
}

// with returns a maker of probes that have some keys in common.
func with(t *testing.T, kind string, common ...string) func(...string) *probe {
	return func(keys ...string) *probe {
		t.Helper()
		return newProbe(t, kind, append(common[:len(common):len(common)], keys...)...)
	}
}

func (p *probe) isRefused(cause string) {
	p.Helper()
	if failure := p.fails(cause); strings.Contains(failure, "guess") {
		p.Errorf("the password is in %q", failure)
	}
}

func TestBrokerPrometheus(t *testing.T) {
	t.Parallel()
	scraped := serve(t, says("jobs{queue=\"a&b\"} 12\njobs{queue=\"c\"} 0\n"))
	query := with(t, "prometheus", "serverAddress="+brokers.Prometheus(t, "127.0.0.1", `"`+strings.TrimPrefix(scraped, "http://")+`"`), "threshold=5")
	query(`query=jobs{queue="a&b"}`).comesTo("12/5 active")
	query("query=scalar(sum(jobs)) + 1", "activationThreshold=13").gives("13/5")
	query("query=none").gives("0/5 missing")
	query("query=vector(0) / 0").gives("0/5 missing")
	query("query=none", "ignoreNullValues=false").fails("gives no series")
	query("query=jobs").fails("gives 2 series")
	query("query=jobs[1m]").fails("gives a matrix")
	query("query=sum(").fails("parse error")
}

func TestBrokerRedis(t *testing.T) {
	t.Parallel()
	address := brokers.Redis(t, "--requirepass", brokers.Password)
	do := func(command string) {
		t.Helper()
		flags := []string{"-e", "-u", "redis://" + address + "/3", "--pass", brokers.Password}
		must(t, exec.Command("redis-cli", append(flags, strings.Split(command, " ")...)...).Run())
	}
	login := []string{"address=" + address, "auth:password=" + brokers.Password, "databaseIndex=3"}
	list, stream := with(t, "redis", login...), with(t, "redis-streams", append(login, "stream=events")...)
	jobs := list("listName=jobs")
	jobs.gives("0/5")
	do("RPUSH jobs 1 2 3")
	jobs.gives("3/5 active")
	do("CLIENT KILL TYPE normal")
	jobs.gives("3/5 active")
	do("ZADD due 0 a")
	list("listName=due", "listLength=2", "activationListLength=1").gives("1/2")
	do("SADD two\r\nlines a b")
	list("listName=two\r\nlines").gives("2/5 active")
	do("HSET fields a 1")
	list("listName=fields").gives("1/5 active")
	do("SET text a")
	list("listName=text").fails("holds a string")
	list("listName=jobs", "databaseIndex=99").fails("out of range")
	list("listName=jobs", "auth:password=guess").isRefused("WRONGPASS")
	newProbe(t, "redis", "address="+address, "listName=jobs").fails("NOAUTH")
	do("ACL SETUSER counter on >sesame ~jobs +llen +select")
	list("listName=jobs", "username=counter", "auth:password=sesame").gives("3/5 active")
	list("listName=due", "username=counter", "auth:password=sesame").fails("NOPERM")

	for i := range 6 {
		do(fmt.Sprintf("XADD events %d a b", i+1))
	}
	stream("streamLength=2").gives("6/2 active")
	lag := stream("consumerGroup=workers", "lagCount=3")
	lag.gives("6/3 active")
	stream("consumerGroup=workers").fails("no such consumerGroup")
	do("XGROUP CREATE events workers 0")
	do("XREADGROUP GROUP workers one COUNT 2 STREAMS events >")
	lag.gives("4/3 active")
	stream("consumerGroup=workers", "pendingEntriesCount=1").gives("2/1 active")
	do("XDEL events 5")
	lag.gives("3/3 active")
}

// selfSigned returns a certificate for loopback with its key, and a file of them.
func selfSigned(t *testing.T) (pair []byte, file string) {
	pair, err := identity.SelfSign(nil, []net.IP{net.IPv4(127, 0, 0, 1)}, time.Now(), time.Hour)
	must(t, err)
	file = filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(file, pair, 0o600))
	return pair, file
}

func TestBrokerRedisOverTLS(t *testing.T) {
	t.Parallel()
	pair, file := selfSigned(t)
	address := brokers.Redis(t)
	_, port, _ := net.SplitHostPort(address)
	// The one port changes over.
	must(t, exec.Command("redis-cli", "-e", "-p", port, "CONFIG", "SET", "tls-cert-file", file, "tls-key-file", file, "tls-auth-clients", "no", "port", "0", "tls-port", port).Run())
	list := with(t, "redis", "address="+address, "listName=jobs", "enableTLS=true")
	list().fails("certificate")
	list("auth:ca=" + string(pair)).gives("0/5")
	list("unsafeSsl=true", "auth:password=needless").gives("0/5")
}

func TestBrokerRabbitMQ(t *testing.T) {
	t.Parallel()
	broker, management := brokers.RabbitMQ(t)
	login := url.UserPassword("worker", brokers.Password).String() + "@"
	conn, err := amqp.Dial("amqp://" + login + broker)
	must(t, err)
	channel, err := conn.Channel()
	must(t, err)
	for queue, n := range map[string]int{"jobs/a": 3, "jobs/b": 4} {
		_, err := channel.QueueDeclare(queue, false, false, false, false, nil)
		must(t, err)
		for range n {
			must(t, channel.PublishWithContext(t.Context(), "", queue, false, false, amqp.Publishing{}))
		}
	}
	queue := with(t, "rabbitmq", "queueName=jobs/a", "mode=QueueLength", "value=2")
	byAMQP, byHTTP := "auth:host=amqp://"+login+broker, "auth:host=http://"+login+management
	queue(byAMQP).comesTo("3/2 active")
	queue(byHTTP).comesTo("3/2 active")
	_, _, err = channel.Get("jobs/a", false)
	must(t, err)
	queue(byAMQP).gives("2/2 active")
	queue(byHTTP, "excludeUnacknowledged=true").comesTo("2/2 active")
	queue(byHTTP, "queueName=^jobs", "useRegex=true", "pageSize=1").comesTo("7/2 active")
	queue(byHTTP, "queueName=^jobs", "useRegex=true", "operation=max").gives("4/2 active")
	queue(byHTTP, "mode=MessageRate").comesTo("0/2 active")
	queue("host=amqp://"+broker, "auth:username=worker", "auth:password="+brokers.Password).gives("2/2 active")
	queue(byAMQP, "queueName=none").fails("NOT_FOUND")
	queue(byHTTP, "queueName=none").fails("404")
	queue("auth:host=amqp://worker:guess@" + broker).isRefused("not allowed")
	queue("auth:host=http://worker:guess@" + management).isRefused("401")
}

func TestBrokerNATS(t *testing.T) {
	t.Parallel()
	clients, monitoring := brokers.NATS(t)
	conn, err := net.Dial("tcp", clients)
	must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "CONNECT {\"verbose\": false}\r\nSUB reply 1\r\n")
	lines := bufio.NewScanner(conn)
	ask := func(subject, body string) {
		fmt.Fprintf(conn, "PUB %s reply %d\r\n%s\r\n", subject, len(body), body)
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "MSG") {
			continue
		}
		if !lines.Scan() || strings.Contains(lines.Text(), "error") {
			t.Fatal(subject, lines.Text(), lines.Err())
		}
	}
	lag := with(t, "nats-jetstream", "natsServerMonitoringEndpoint="+monitoring, "account=$G", "stream=jobs", "consumer=workers")()
	lag.fails("has no stream jobs")
	ask("$JS.API.STREAM.CREATE.jobs", `{"name": "jobs", "subjects": ["job"]}`)
	ask("job", "old")
	lag.gives("1/10 active")
	ask("$JS.API.CONSUMER.DURABLE.CREATE.jobs.workers", `{"stream_name": "jobs", "config": {"durable_name": "workers", "ack_policy": "explicit", "deliver_policy": "new"}}`)
	lag.gives("0/10")
	ask("job", "one")
	ask("job", "two")
	ask("$JS.API.CONSUMER.MSG.NEXT.jobs.workers", "1")
	lag.comesTo("2/10 active")
}

func TestBrokerPostgreSQL(t *testing.T) {
	t.Parallel()
	port := brokers.PostgreSQL(t)
	query := with(t, "postgresql", "targetQueryValue=2", "query=SELECT count(*) FROM generate_series(1, 5)")
	parts := []string{"host=127.0.0.1", "port=" + port, "userName=postgres", "dbName=postgres", "sslmode=disable"}
	byURL := "auth:connection=postgresql://" + url.UserPassword("postgres", brokers.Password).String() + "@127.0.0.1:" + port + "/postgres"
	query(append(parts, "auth:password="+brokers.Password)...).gives("5/2 active")
	query("auth:connection=host=127.0.0.1 user=postgres port=" + port + " password='" + brokers.Password + "'").gives("5/2 active")
	query(byURL, "query=SELECT 0.5::numeric", "activationTargetQueryValue=1").gives("0.5/2")
	query(byURL, "query=SELECT NULL").fails("COALESCE")
	query(byURL, "query=SELECT 'text'").fails("no number")
	query(byURL, "query=SELECT repeat('1', 9000000)").fails("max-trigger-reply-bytes")
	query(byURL, "query=SELECT * FROM jobs").fails(`"jobs" does not exist`)
	query(append(parts, "auth:password=guess")...).isRefused("authentication failed")
}

func TestBrokerMariaDB(t *testing.T) {
	t.Parallel()
	_, pair := selfSigned(t)
	port := brokers.MariaDB(t, "--ssl-cert="+pair, "--ssl-key="+pair)
	query := with(t, "mysql", "queryValue=2", "query=SELECT COUNT(*) FROM seq_1_to_5")
	parts := []string{"host=127.0.0.1", "port=" + port, "username=worker", "dbName=work"}
	whole := "auth:connectionString=worker:" + brokers.Password + "@tcp(127.0.0.1:" + port + ")/work"
	query(append(parts, "auth:password="+brokers.Password)...).gives("5/2 active")
	query(whole, "query=SELECT 0").gives("0/2")
	query(whole, "query=SELECT 1 FROM seq_1_to_5 WHERE FALSE").fails("no row")
	query(append(parts, "auth:password=guess")...).isRefused("Access denied")
	query(whole + "?tls=true").fails("failed to verify certificate")
	const encrypted = "query=SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'ssl_cipher'"
	for options, secure := range map[string]string{"": "0/2", "?tls=skip-verify": "1/2 active", "?tls=preferred": "1/2 active"} {
		query(whole+options, encrypted).gives(secure)
		query(whole+options, "query=SELECT REPEAT('1', 9000000)").fails("max-trigger-reply-bytes")
		query(whole+options, "query=SELECT REPEAT('1', 70000)").fails("too large to be one number")
		query(whole+options, "query=SELECT * FROM jobs").fails("doesn't exist")
	}
	// The server drops the idle connection, and the next reading must not pay for that.
	dropped := query(whole + "?wait_timeout=1")
	time.Sleep(2 * time.Second)
	dropped.gives("5/2 active")
}

func TestBrokerSQS(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	endpoint, ctx := brokers.AWS(t), t.Context()
	c := sqs.New(sqs.Options{Region: "eu-west-1", BaseEndpoint: &endpoint, Credentials: awscredentials.NewStaticCredentialsProvider("id", "key", "")})
	made, err := c.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: aws.String("jobs")})
	must(t, err)
	queue := with(t, "aws-sqs-queue", "queueURL="+*made.QueueUrl, "awsRegion=eu-west-1", "awsEndpoint="+endpoint, "auth:awsAccessKeyID=AKIATEST", "auth:awsSecretAccessKey=sesame")
	queue().gives("0/5")
	for _, delay := range []int32{0, 0, 0, 600} {
		_, err := c.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: made.QueueUrl, MessageBody: aws.String("job"), DelaySeconds: delay})
		must(t, err)
	}
	_, err = c.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: made.QueueUrl, VisibilityTimeout: 600})
	must(t, err)
	queue().gives("3/5 active")
	queue("scaleOnInFlight=false").gives("2/5 active")
	queue("scaleOnDelayed=true", "queueURL=jobs").gives("4/5 active")
	queue("auth:awsRoleArn=arn:aws:iam::123456789012:role/reader").gives("3/5 active")
	queue("queueURL=none").fails("AWS answered")
}
