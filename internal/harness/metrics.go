package harness

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Metric adds up, over all replicas, the series whose lines begin with prefix.
func (s *Server) Metric(prefix string) (sum float64, found bool) {
	admins := []string{s.Admin}
	if HaveCluster() {
		admins = nil
		for _, replica := range s.Replicas() {
			admins = append(admins, "http://"+net.JoinHostPort(replica.Status.PodIP, "7070"))
		}
	}
	for _, admin := range admins {
		for line := range strings.Lines(Send(s.T.Context(), http.MethodGet, admin+"/metrics", "").Body) {
			if strings.HasPrefix(line, prefix) {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
				Must(s.T, err)
				sum, found = sum+value, true
			}
		}
	}
	return sum, found
}

// FreeAddress returns one on loopback that nothing listens on now.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Kilobytes reads a figure such as VmRSS from the status of a process, on Linux.
func Kilobytes(t testing.TB, pid int, figure string) (n int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	Must(t, err)
	_, rest, _ := strings.Cut(string(status), figure+":")
	_, err = fmt.Sscan(rest, &n)
	Must(t, err)
	return n
}
