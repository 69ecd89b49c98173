//go:build unix

package file_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// tool returns a command of a program for administrators, and skips the test if there is none.
func tool(r *connectortest.Node, name string, args ...string) *exec.Cmd {
	for _, path := range []string{name, "/usr/sbin/" + name} {
		if _, err := exec.LookPath(path); err == nil {
			return exec.Command(path, args...)
		}
	}
	r.Skip(name + " is not installed")
	return nil
}

// daemon runs a program until the test ends, and waits until it listens.
func daemon(r *connectortest.Node, address string, cmd *exec.Cmd) *os.Process {
	r.Helper()
	cmd.Stderr = r.Output()
	r.Must(cmd.Start())
	r.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	connectortest.Eventually(r.T, cmd.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return cmd.Process
}

// logrotate rotates a log at once, by directives that are parted by semicolons.
func logrotate(r *connectortest.Node, log, directives string) {
	r.Helper()
	config := fmt.Sprintf("%q {\n%s\n}\n", r.Path(log), strings.ReplaceAll(directives, ";", "\n"))
	r.Must(os.WriteFile(r.Path("logrotate.conf"), []byte(config), 0o600))
	r.Must(os.Chmod(r.Dir, 0o755))
	if out, err := tool(r, "logrotate", "--force", "--state", r.Path("logrotate.state"), r.Path("logrotate.conf")).CombinedOutput(); err != nil {
		r.Fatalf("logrotate: %v: %s", err, out)
	}
}

func TestLogrotate(t *testing.T) {
	for _, directives := range []string{
		"create", "nocreate", "copytruncate", "create;compress", "create;compress;delaycompress", "copytruncate;compress",
		"create;compress;extension .log", "create;compress;start 0", "create;compress;addextension .log",
		"create;compress;dateext;dateformat -%Y%m%d-%s;extension .log", "create;compress;delaycompress;dateext;dateformat -%d%m%Y%H%M%S",
	} {
		t.Run(directives, func(t *testing.T) {
			t.Parallel()
			r, rounds := connectortest.NewFolder(t), 0
			round := func() {
				// Names with a time need a second between them, and files' times a tick of the kernel's clock.
				if time.Sleep(2 * file.StampLag); strings.Contains(directives, "dateext") {
					time.Sleep(time.Second)
				}
				rounds++
				r.Add("app.log", fmt.Sprintln(rounds))
				logrotate(r, "app.log", "rotate 9;"+directives)
			}
			r.Add("app.log", "0\n")
			running, stopped := r.Open(connectortest.Followed("app.log")), r.OpenAs("stopped", connectortest.Followed("app.log"))
			running.Await(1)
			stopped.Await(1)
			stopped.Stop()
			for range 3 {
				round()
				running.Await(rounds + 1)
			}
			stopped.Resume()
			stopped.Await(4)
			// This time the log is empty or absent at the stop.
			stopped.Stop()
			round()
			round()
			r.Add("app.log", "last\n")
			stopped.Resume()
			for _, s := range []*connectortest.Query{running, stopped} {
				s.Await(7)
				s.For(50 * time.Millisecond).Want("0 1 2 3 4 5 last")
			}
		})
	}
}

func TestLogrotateDeletesWhatWasNotRead(t *testing.T) {
	for _, directives := range []string{"create", "copytruncate", "create;compress", "create;compress;delaycompress;extension .log"} {
		t.Run(directives, func(t *testing.T) {
			t.Parallel()
			r := connectortest.NewFolder(t)
			r.Add("app.log", "0\n")
			s := r.Open(connectortest.Followed("app.log"))
			s.Await(1)
			s.Stop()
			for round := range 5 {
				time.Sleep(2 * file.StampLag)
				r.Add("app.log", fmt.Sprintln(round+1))
				logrotate(r, "app.log", "rotate 2;"+directives)
			}
			s.Resume()
			s.Await(3)
			if s.For(50 * time.Millisecond).WantValues("0 4 5"); !slices.Equal(s.Losses, []int64{-1}) {
				t.Errorf("lost %v, said %q", s.Losses, s.Said)
			}
		})
	}
}

// nginx starts a server with some directives of the http block, in which ADDRESS stands for its own.
func nginx(r *connectortest.Node, directives string) (address string, server *os.Process) {
	address = connectortest.FreeAddress(r.T)
	config := "daemon off; master_process off; pid nginx.pid; error_log error.txt; events {} http {\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;\n"
	}
	r.Add("nginx.conf", config+strings.ReplaceAll(directives, "ADDRESS", address)+"}\n")
	return address, daemon(r, address, tool(r, "nginx", "-p", r.Dir, "-e", "error.txt", "-c", "nginx.conf"))
}

// say sends text to a server, and waits until it hangs up.
func say(r *connectortest.Node, address, text string) {
	r.Helper()
	conn, err := net.Dial("tcp", address)
	r.Must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	r.Must(err)
	_, _ = io.Copy(io.Discard, conn)
}

func TestNginxUnderLogrotate(t *testing.T) {
	for log, parameters := range map[string]string{"access.log": "", "buffered.log": "buffer=4k flush=30ms", "access.log.gz": "gzip buffer=4k flush=30ms"} {
		t.Run(log, func(t *testing.T) {
			t.Parallel()
			r := connectortest.NewFolder(t)
			tool(r, "logrotate")
			address, server := nginx(r, fmt.Sprintf("server { listen ADDRESS; access_log %s combined %s; return 204; }", log, parameters))
			s := r.Open(spec.Source{
				Name: "s", Columns: batch.Schema{{Name: "path", Type: batch.Text}}, Options: connectortest.Options("path", log, "format", "combined", "follow", "true"),
			})
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			var want []string
			request := func(n int) {
				for range n {
					want = append(want, fmt.Sprint("/", len(want)))
					response, err := client.Get("http://" + address + want[len(want)-1])
					r.Must(err)
					response.Body.Close()
				}
			}
			directives := "rotate 9;nocreate;compress;delaycompress"
			if strings.HasSuffix(log, ".gz") {
				directives = "rotate 9;nocreate"
			}
			for round := range 6 {
				request(120)
				// Rounds 2 and 3 happen while the reader is stopped.
				if round < 2 || round > 3 {
					s.Await(len(want))
				}
				if round == 1 {
					s.Stop()
				}
				time.Sleep(2 * file.StampLag)
				logrotate(r, log, directives)
				request(7) // into the renamed file
				r.Must(server.Signal(syscall.SIGUSR1))
				connectortest.Eventually(r.T, "a new log", func() bool {
					_, err := os.Stat(r.Path(log))
					return err == nil
				})
				if round == 3 {
					s.Resume()
				}
			}
			s.Await(len(want))
			s.For(100 * time.Millisecond).Want(strings.Join(want, " "))
		})
	}
}

// wantInFile checks each column of a file, whose values are given in the order of the rows.
func wantInFile(r *connectortest.Node, o spec.Options, rows int, want map[batch.Field]string) {
	r.Helper()
	o["follow"] = "true"
	for field, values := range want {
		s := r.OpenAs(field.Name, spec.Source{Name: "s", Columns: batch.Schema{field}, Options: o})
		s.Until(field.Name, func() bool { return len(s.Values)+len(s.Rejects) >= rows })
		s.Want(values)
	}
}

func textColumn(name string) batch.Field { return batch.Field{Name: name, Type: batch.Text} }

func TestNginxLogFormat(t *testing.T) {
	const directive = `log_format wide '$remote_addr [$time_local] $request $status $scheme://$host$request_uri $uri$is_args$args '
		'$http_user_agent $upstream_addr $upstream_status $upstream_response_time';`
	r := connectortest.NewFolder(t)
	address, _ := nginx(r, directive+fmt.Sprintf(`upstream pool { server %s; server ADDRESS backup; }
		server { listen ADDRESS; access_log access.log wide; location / { proxy_pass http://pool/behind; }
			location /behind { access_log off; return 204; } }`, connectortest.FreeAddress(t)))
	say(r, address, "GET /a?b=1 HTTP/1.0\r\nHost: example.com\r\nUser-Agent: M/5 (X, \"é\") 1\r\n\r\n")
	say(r, address, "GET /c HTTP/1.0\r\nHost: example.org\r\n\r\n")
	say(r, address, "\x16\x03\x01\r\n\r\n")
	wantInFile(r, connectortest.Options("path", "access.log", "log_format", directive), 3, map[batch.Field]string{
		textColumn("path"): "/a?b=1 /c ", textColumn("status"): "204 204 400", textColumn("request_uri"): "/a?b=1 /c ",
		textColumn("host"): "example.com example.org ", textColumn("uri"): "/a /c ", textColumn("args"): "b=1  ",
		textColumn("http_user_agent"): `M/5 (X, "é") 1  `, textColumn("upstream_status"): "502, 204 204 ",
		{Name: "upstream_status", Type: batch.BigInt}: "204 204 0",
	})
}

func TestRsyslog(t *testing.T) {
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	const forward = `action(type="omfwd" target="127.0.0.1" port="%d" template="RSYSLOG_%sFormat" %s)`
	var actions []string
	var queries []*connectortest.Query
	listen := func(column string, o ...string) {
		source := spec.Source{Name: fmt.Sprint("s", len(queries)), Columns: batch.Schema{textColumn(column)}, Options: connectortest.Options(append(o, "format", "syslog")...)}
		queries = append(queries, r.OpenAs(source.Name, source).Connected())
	}
	for _, template := range []string{"File", "TraditionalFile", "SyslogProtocol23"} {
		actions = append(actions, fmt.Sprintf(`action(type="omfile" file=%q template="RSYSLOG_%sFormat")`, r.Path(template), template))
	}
	for _, way := range [][3]string{
		{"tcp", "TraditionalForward", `protocol="tcp"`}, {"tcp", "SyslogProtocol23", `protocol="tcp" TCP_Framing="octet-counted"`}, {"udp", "Forward", ""},
	} {
		to := connectortest.FreeAddress(t)
		listen("appname", "connector", "socket", "mode", way[0], "address", to)
		actions = append(actions, fmt.Sprintf(forward, connectortest.PortOf(to), way[1], way[2]))
	}
	r.Add("rsyslog.conf", fmt.Sprintf(`global(workDirectory=%q net.enableDNS="off") module(load="imtcp")
		input(type="imtcp" address="127.0.0.1" port="%d" ruleset="all") ruleset(name="all") { %s }
		action(type="omfile" file=%q)`, r.Dir, connectortest.PortOf(address), strings.Join(actions, "\n"), r.Path("own")))
	daemon(r, address, tool(r, "rsyslogd", "-n", "-f", r.Path("rsyslog.conf"), "-i", r.Path("rsyslog.pid")))
	conn, err := net.Dial("tcp", address)
	r.Must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, "<38>Mar  1 10:00:00 192.0.2.1 sshd[42]: opened\n"+
		`<14>1 2026-03-01T10:00:01Z GW pump 7 - [origin ip="a" ip="b"] started`+"\n"+
		"<187>52: *Mar  1 10:00:02.123: %LINK-3-UPDOWN: down\n")
	r.Must(err)
	// In RFC 5424, rsyslog itself gives Cisco's counter as the program.
	for i, s := range queries {
		s.Await(3)
		s.Want("sshd pump " + []string{"%LINK-3-UPDOWN", "52", "%LINK-3-UPDOWN"}[i])
	}
	for _, name := range []string{"File", "TraditionalFile"} {
		wantInFile(r, connectortest.Options("path", name, "format", "syslog"), 3, map[batch.Field]string{
			textColumn("hostname"): "192.0.2.1 GW 127.0.0.1", textColumn("appname"): "sshd pump %LINK-3-UPDOWN",
			textColumn("procid"): "42 7 ", textColumn("message"): "opened started down",
		})
		source, err := connectors.CheckSource(spec.Source{Name: "s", Options: connectortest.Options("path", name)}, reader.Defaults{})
		r.Must(err)
		if found, err := r.Readers.Detect(t.Context(), source); err != nil || found.Source.Options["format"] != "syslog" {
			t.Errorf("%s is detected as %s: %v", name, found.Source.Options["format"], err)
		}
	}
	wantInFile(r, connectortest.Options("path", "SyslogProtocol23", "format", "syslog"), 3, map[batch.Field]string{
		textColumn("severity"): "info info err", textColumn("structured_data"): ` {"origin":{"ip":["a","b"]}} `,
	})
}
