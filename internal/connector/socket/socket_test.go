package socket_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

func TestFullInboxOfDatagramsCostsOnlyTheSlowQuery(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	r.Host.Spool = 50_000
	source := connectortest.Pushed("connector", "socket", "mode", "udp", "address", address)
	s, stuck := r.Open(source).Connected(), r.OpenAs("stuck", source)
	conn, err := net.Dial("udp", address)
	r.Must(err)
	defer conn.Close()
	const count = 300 // more blocks than readers keep in memory for each other
	for i := range count {
		fmt.Fprintf(conn, `{"v":"%d","pad":"%s"}`, i, strings.Repeat("x", 5000))
		s.Await(i + 1)
		if size := r.InboxLog().Size(); size > r.Host.Spool {
			t.Fatalf("the inbox holds %d bytes", size)
		}
	}
	stuck.Until("the last row", func() bool { return slices.Contains(stuck.Values, fmt.Sprint(count-1)) })
	if len(s.Losses) > 0 || len(stuck.Losses) != 1 || int(stuck.Losses[0])+len(stuck.Values) != count {
		t.Errorf("the fast query lost %v; the slow one lost %v and read %d", s.Losses, stuck.Losses, len(stuck.Values))
	}
}

func TestTCP(t *testing.T) {
	t.Parallel()
	counted := func(text string) string { return fmt.Sprint(len(text), " ", text) }
	const head = "<34>1 2026-01-01T00:00:00Z host app - - - "
	for name, c := range map[string]struct{ column, sent, want string }{
		"syslog": {"message", counted(head+"a\nb") + head + "c\n" + head + "d\x00" + counted(head+"e") + head + "f", "a\nb c d e f"},
		"json":   {"v", connectortest.Row("a") + "\r\n\n" + connectortest.Row("b"), "a b"},
		"csv":    {"v", "w;v\n1;a\n2;\"b\nc\"\n3;d\n", "a b\nc d"},
	} {
		t.Run(name, func(t *testing.T) {
			r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
			source := connectortest.Pushed("connector", "socket", "mode", "tcp", "address", address, "format", name)
			source.Columns[0].Name = c.column
			s := r.Open(source).Connected()
			conn, err := net.Dial("tcp", address)
			r.Must(err)
			for piece := range slices.Chunk([]byte(c.sent), 3) {
				_, err := io.Copy(conn, bytes.NewReader(piece))
				r.Must(err)
				time.Sleep(time.Millisecond)
			}
			conn.Close()
			s.Await(len(strings.Split(c.want, " ")))
			s.Want(c.want)
		})
	}
}
