// Package brokers starts the real sources of triggers for one test each, on ports and in folders of their own.
package brokers

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Password is that of every login. It has characters that URLs and connection strings must escape.
const Password = "s3cr/et @pass"

const loopback = "127.0.0.1"

// Program finds the first of the names, which may be patterns of paths. If there is none, the test is skipped, or fails in CI.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if found, _ := filepath.Glob(name); len(found) > 0 && filepath.IsAbs(name) {
			return found[len(found)-1]
		} else if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing", names[0])
	}
	t.Skipf("%s is missing; make tools installs it", names[0])
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// broker is a folder, and the programs that run in it.
type broker struct {
	testing.TB
	dir  string
	env  []string
	user *syscall.Credential
}

func newBroker(t testing.TB) *broker {
	// TempDir's parent is closed to other users, and its path too long for a socket.
	dir, err := os.MkdirTemp("", "broker-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return &broker{TB: t, dir: dir, env: []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}}
}

func (b *broker) port(host string) string {
	listener, err := net.Listen("tcp", host+":0")
	must(b, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func (b *broker) file(name, text string) string {
	path := filepath.Join(b.dir, name)
	must(b, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (b *broker) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.dir, b.env, &syscall.SysProcAttr{Setpgid: true, Credential: b.user}
	return cmd
}

func (b *broker) run(program string, args ...string) {
	if output, err := b.command(program, args...).CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// start returns once ready holds. The program's whole group is killed when the test ends.
func (b *broker) start(ready func() bool, program string, args ...string) {
	var output bytes.Buffer
	cmd, ended := b.command(program, args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	must(b, cmd.Start())
	go func() {
		defer close(ended)
		_ = cmd.Wait() // it is killed
	}()
	stop := func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-ended
	}
	b.Cleanup(stop)
	for deadline := time.After(3 * time.Minute); !ready(); {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
			stop()
		}
		b.Fatalf("%s did not start:\n%s", program, &output)
	}
}

func listens(address string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
}

func answers(url string) func() bool {
	return func() bool {
		response, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
}

// Prometheus returns the URL of one that listens on host, and scrapes the targets each second.
func Prometheus(t testing.TB, host string, targets ...string) string {
	b := newBroker(t)
	address := host + ":" + b.port(host)
	config := b.file("config.yaml", "scrape_configs: [{job_name: test, scrape_interval: 1s, static_configs: [{targets: ["+strings.Join(targets, ",")+"]}]}]")
	b.start(answers("http://"+address+"/-/ready"), Program(t, "prometheus"), "--config.file="+config, "--storage.tsdb.path=data", "--web.listen-address="+address)
	return "http://" + address
}

// Redis returns the address of one.
func Redis(t testing.TB, flags ...string) string {
	b := newBroker(t)
	port := b.port(loopback)
	b.start(listens(loopback+":"+port), Program(t, "redis-server"), append([]string{"--bind", loopback, "--port", port, "--save", ""}, flags...)...)
	return loopback + ":" + port
}

// NATS returns the addresses for clients and for monitoring.
func NATS(t testing.TB) (clients, monitoring string) {
	b := newBroker(t)
	port, monitor := b.port(loopback), b.port(loopback)
	b.start(answers("http://"+loopback+":"+monitor+"/healthz"), Program(t, "nats-server"), "-js", "-sd", b.dir, "-a", loopback, "-p", port, "-m", monitor)
	return loopback + ":" + port, loopback + ":" + monitor
}

// RabbitMQ returns the addresses for AMQP and for management. Its user is "worker".
func RabbitMQ(t testing.TB) (amqp, management string) {
	b, server := newBroker(t), Program(t, "/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server")
	amqp, managed, mapper := loopback+":"+b.port(loopback), b.port(loopback), b.port(loopback)
	// Erlang would otherwise leave a port mapper running, on every address.
	b.start(listens(loopback+":"+mapper), Program(t, "epmd"), "-address", loopback, "-port", mapper)
	config := b.file("rabbitmq.conf", fmt.Sprintf("listeners.tcp.1 = %s\nmanagement.tcp.ip = %s\nmanagement.tcp.port = %s\ndistribution.listener.interface = %[2]s\n"+
		"default_user = worker\ndefault_pass = %[4]s\ncollect_statistics_interval = 500\n", amqp, loopback, managed, Password))
	b.env = append(b.env, "ERL_EPMD_PORT="+mapper, "ERL_EPMD_ADDRESS="+loopback, "RABBITMQ_NODENAME=test@localhost", "RABBITMQ_DIST_PORT="+b.port(loopback),
		"RABBITMQ_CONFIG_FILE="+config, "RABBITMQ_ENABLED_PLUGINS_FILE="+b.file("plugins", "[rabbitmq_management]."), "RABBITMQ_CONF_ENV_FILE=/dev/null",
		"RABBITMQ_MNESIA_BASE="+b.dir, "RABBITMQ_LOG_BASE="+b.dir, "RABBITMQ_ALLOW_INPUT=true", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput +S 1 +sbwt none")
	b.start(listens(amqp), server)
	return amqp, loopback + ":" + managed
}

// PostgreSQL returns the port of one on loopback. Its user and its database are "postgres".
func PostgreSQL(t testing.TB) string {
	b := newBroker(t)
	server, err := filepath.EvalSymlinks(Program(t, "postgres", "/usr/lib/postgresql/*/bin/postgres"))
	must(t, err)
	if os.Geteuid() == 0 { // it refuses to run as root
		b.user = &syscall.Credential{Uid: 65534, Gid: 65534}
		must(t, os.Chown(b.dir, 65534, 65534))
	}
	tool, port := func(name string) string { return filepath.Join(filepath.Dir(server), name) }, b.port(loopback)
	b.run(tool("initdb"), "--no-sync", "-D", "data", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", b.file("password", Password))
	ready := func() bool {
		return b.command(tool("pg_isready"), "-h", loopback, "-p", port, "-U", "postgres").Run() == nil
	}
	b.start(ready, server, "-D", "data", "-h", loopback, "-p", port, "-k", "", "-c", "dynamic_shared_memory_type=mmap")
	return port
}

// MariaDB returns the port of one on loopback. Its user is "worker", and its database "work".
func MariaDB(t testing.TB, flags ...string) string {
	b := newBroker(t)
	port, common := b.port(loopback), []string{"--no-defaults", "--datadir=" + b.dir + "/data", "--innodb-log-file-size=4M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	b.run(Program(t, "mariadb-install-db"), append(common, "--skip-test-db")...)
	setUp := b.file("init.sql", "CREATE DATABASE work;\nCREATE USER worker IDENTIFIED BY '"+Password+"';\nGRANT ALL ON work.* TO worker;\n")
	b.start(listens(loopback+":"+port), Program(t, "mariadbd"), append(append(common, flags...), "--bind-address="+loopback, "--port="+port, "--socket="+b.dir+"/socket", "--init-file="+setUp)...)
	return port
}

// AWS returns the URL of moto, which takes any keys.
func AWS(t testing.TB) string {
	b := newBroker(t)
	port := b.port(loopback)
	b.env = append(b.env, "AWS_EC2_METADATA_DISABLED=true")
	b.start(listens(loopback+":"+port), Program(t, "moto_server"), "-H", loopback, "-p", port)
	return "http://" + loopback + ":" + port
}
