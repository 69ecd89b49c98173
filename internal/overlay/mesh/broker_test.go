package mesh

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPeerCanUseOnlyItsOwnSubjects(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		time.Sleep(20 * time.Second)
		hq := o.nodes["hq"]
		hq.mu.Lock()
		theirs := hq.best(hq.peers["b"]).carrier.subjects
		hq.mu.Unlock()

		raw, err := o.net.Node("a").Dial(o.Context(), o.net.Address("hq"))
		o.must(err)
		defer closeWithin(o.Context(), raw, 10*time.Second)()
		config := tlsConfig([]string{protocolSession}, nil)
		config.Certificates = []tls.Certificate{*o.nodes["a"].id.Certificate()}
		conn := tls.Client(raw, config)
		server := bufio.NewReader(conn)
		_, err = readFrame(server)
		o.must(err)
		ask := func(command string) string {
			_, err := fmt.Fprintf(conn, "%s\r\n", command)
			o.must(err)
			answer, err := server.ReadString('\n')
			o.must(err)
			return answer
		}
		for _, command := range []string{`CONNECT {"verbose":true}`, "SUB " + subjectsOf(conn).down + " 1"} {
			if answer := ask(command); answer != "+OK\r\n" {
				o.Errorf("%q got %q", command, answer)
			}
		}
		for _, command := range []string{
			"SUB > 2", "SUB * 3", "SUB " + theirs.up + " 4", "SUB " + theirs.down + " 5",
			"PUB " + theirs.up + " 0\r\n", "PUB " + theirs.down + " 0\r\n",
		} {
			if answer := ask(command); !strings.Contains(answer, "Permissions Violation") {
				o.Errorf("%q got %q", command, answer)
			}
		}
	})
}
