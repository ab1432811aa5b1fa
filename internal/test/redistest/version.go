package redistest

import (
	"io"
	"net"
	"regexp"
	"sync"
)

var majorVersion = regexp.MustCompile(`redis_version:\d`)

// URLAsVersion6 leads to a server without TLS through a proxy, which makes it claim to be Redis 6.
func (s *Server) URLAsVersion6() string {
	s.t.Helper()
	listener, err := net.Listen("tcp", host+":0")
	check(s.t, err)
	var copies sync.WaitGroup
	s.t.Cleanup(func() {
		_ = listener.Close()
		s.Stop()
		copies.Wait()
	})
	copies.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", s.Address())
			if err != nil {
				_ = client.Close()
				continue
			}
			copies.Go(func() { _, _ = io.Copy(server, client); _ = server.Close() })
			copies.Go(func() { _, _ = io.Copy(olderWriter{client}, server); _ = client.Close() })
		}
	})
	return s.access.url("", listener.Addr().String(), "", nil)
}

// olderWriter relies on a short reply arriving whole, as it does on loopback.
type olderWriter struct{ out io.Writer }

func (w olderWriter) Write(reply []byte) (int, error) {
	return w.out.Write(majorVersion.ReplaceAll(reply, []byte("redis_version:6")))
}
