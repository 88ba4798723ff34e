package identity

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

func renewed(t *testing.T, data map[string][]byte, now time.Time) map[string][]byte {
	t.Helper()
	next, err := Renew(data, "rouse", now)
	if err != nil {
		t.Fatal(err)
	}
	if next == nil {
		return data
	}
	return next
}

func TestTheCertificateInUseIsValidAndWasTrustedBefore(t *testing.T) {
	var s Shared
	var data map[string][]byte
	var trusted []byte
	used := map[string]bool{}
	for now, end := time.Now(), time.Now().Add(3*life); now.Before(end); now = now.Add(24 * time.Hour) {
		data = renewed(t, data, now)
		bundle, current := s.Load(data, now), s.inUse(now)
		own := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: current.Certificate[0]})
		if trusted != nil && !bytes.Contains(trusted, own) || !bytes.Contains(bundle, own) || current.Leaf.NotAfter.Before(now.Add(life/3)) {
			t.Fatalf("on %v it uses one that lasts from %v to %v", now, current.Leaf.NotBefore, current.Leaf.NotAfter)
		}
		trusted, used[string(own)] = bundle, true
	}
	if len(used) != 6 {
		t.Errorf("%d certificates were used", len(used))
	}
}

func TestOnlyAHolderOfTheSecretIsAPeer(t *testing.T) {
	var ours, theirs Shared
	ours.Load(renewed(t, map[string][]byte{newestKey: []byte("damaged")}, time.Now()), time.Now())
	theirs.Load(renewed(t, nil, time.Now()), time.Now())
	careless := theirs.Mutual()
	careless.VerifyConnection = nil
	for name, c := range map[string]struct {
		client, server *tls.Config
		works          bool
	}{
		"two replicas":             {ours.Mutual(), ours.Mutual(), true},
		"a strange client":         {careless, ours.Mutual(), false},
		"a client with none":       {&tls.Config{InsecureSkipVerify: true}, ours.Mutual(), false},
		"a server that is strange": {ours.Mutual(), careless, false},
	} {
		listener, err := tls.Listen("tcp", "127.0.0.1:0", c.server)
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_, _ = conn.Write([]byte("x"))
			}
		}()
		var conn net.Conn
		if conn, err = tls.Dial("tcp", listener.Addr().String(), c.client); err == nil {
			_, err = conn.Read(make([]byte, 1))
			conn.Close()
		}
		if listener.Close(); (err == nil) != c.works {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAMachinesCertificateIsKeptUntilItMustBeRenewed(t *testing.T) {
	var stored []byte
	for _, start := range []struct {
		ip      net.IP
		years   int
		renewed bool
	}{{net.IPv4(127, 0, 0, 1), 0, true}, {net.IPv6loopback, 4, false}, {net.IPv6loopback, 6, true}, {net.IPv4(127, 0, 0, 2), 6, true}} {
		next, err := ForMachine(stored, start.ip, time.Now().AddDate(start.years, 0, 0))
		if renewed := !bytes.Equal(next, stored); err != nil || renewed != start.renewed {
			t.Errorf("%+v: renewed %v: %v", start, renewed, err)
		}
		stored = next
	}
}
