//go:build unix

package reader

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

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// tool returns a command of a program for administrators, and skips the test if there is none.
func (r *rig) tool(name string, args ...string) *exec.Cmd {
	for _, path := range []string{name, "/usr/sbin/" + name} {
		if _, err := exec.LookPath(path); err == nil {
			return exec.Command(path, args...)
		}
	}
	r.Skip(name + " is not installed")
	return nil
}

// daemon runs a program until the test ends, and waits until it listens.
func (r *rig) daemon(address string, cmd *exec.Cmd) *os.Process {
	r.Helper()
	cmd.Stderr = r.Output()
	r.must(cmd.Start())
	r.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	r.eventually(cmd.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return cmd.Process
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(generous); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("waited in vain for " + what)
		}
	}
}

// logrotate rotates a log at once, by directives that are parted by semicolons.
func (r *rig) logrotate(log, directives string) {
	r.Helper()
	config := fmt.Sprintf("%q {\n%s\n}\n", r.path(log), strings.ReplaceAll(directives, ";", "\n"))
	r.must(os.WriteFile(r.path("logrotate.conf"), []byte(config), 0o600))
	r.must(os.Chmod(r.dir, 0o755))
	if out, err := r.tool("logrotate", "--force", "--state", r.path("logrotate.state"), r.path("logrotate.conf")).CombinedOutput(); err != nil {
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
			r, rounds := newRig(t), 0
			round := func() {
				// Names with a time need a second between them, and files' times a tick of the kernel's clock.
				if time.Sleep(2 * stampLag); strings.Contains(directives, "dateext") {
					time.Sleep(time.Second)
				}
				rounds++
				r.add("app.log", fmt.Sprintln(rounds))
				r.logrotate("app.log", "rotate 9;"+directives)
			}
			r.add("app.log", "0\n")
			running, stopped := r.open(followed("app.log")), r.openAs("stopped", followed("app.log"))
			running.await(1)
			stopped.await(1)
			stopped.stop()
			for range 3 {
				round()
				running.await(rounds + 1)
			}
			stopped.start()
			stopped.await(4)
			// This time the log is empty or absent at the stop.
			stopped.stop()
			round()
			round()
			r.add("app.log", "last\n")
			stopped.start()
			for _, s := range []*tap{running, stopped} {
				s.await(7)
				s.run(50 * time.Millisecond).want("0 1 2 3 4 5 last")
			}
		})
	}
}

func TestLogrotateDeletesWhatWasNotRead(t *testing.T) {
	for _, directives := range []string{"create", "copytruncate", "create;compress", "create;compress;delaycompress;extension .log"} {
		t.Run(directives, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.add("app.log", "0\n")
			s := r.open(followed("app.log"))
			s.await(1)
			s.stop()
			for round := range 5 {
				time.Sleep(2 * stampLag)
				r.add("app.log", fmt.Sprintln(round+1))
				r.logrotate("app.log", "rotate 2;"+directives)
			}
			s.start()
			s.await(3)
			if s.run(50 * time.Millisecond).wantValues("0 4 5"); !slices.Equal(s.losses, []int64{-1}) {
				t.Errorf("lost %v, said %q", s.losses, s.said)
			}
		})
	}
}

// nginx starts a server with some directives of the http block, in which ADDRESS stands for its own.
func (r *rig) nginx(directives string) (address string, server *os.Process) {
	address = freeAddress(r.T)
	config := "daemon off; master_process off; pid nginx.pid; error_log error.txt; events {} http {\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;\n"
	}
	r.add("nginx.conf", config+strings.ReplaceAll(directives, "ADDRESS", address)+"}\n")
	return address, r.daemon(address, r.tool("nginx", "-p", r.dir, "-e", "error.txt", "-c", "nginx.conf"))
}

// say sends text to a server, and waits until it hangs up.
func (r *rig) say(address, text string) {
	r.Helper()
	conn, err := net.Dial("tcp", address)
	r.must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	r.must(err)
	_, _ = io.Copy(io.Discard, conn)
}

func TestNginxUnderLogrotate(t *testing.T) {
	for log, parameters := range map[string]string{"access.log": "", "buffered.log": "buffer=4k flush=30ms", "access.log.gz": "gzip buffer=4k flush=30ms"} {
		t.Run(log, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.tool("logrotate")
			address, server := r.nginx(fmt.Sprintf("server { listen ADDRESS; access_log %s combined %s; return 204; }", log, parameters))
			s := r.open(spec.Source{
				Name: "s", Columns: batch.Schema{{Name: "path", Type: batch.Text}}, Options: options("path", log, "format", "combined", "follow", "true"),
			})
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			var want []string
			request := func(n int) {
				for range n {
					want = append(want, fmt.Sprint("/", len(want)))
					response, err := client.Get("http://" + address + want[len(want)-1])
					r.must(err)
					response.Body.Close()
				}
			}
			directives := "rotate 9;nocreate;compress;delaycompress"
			if hasGz(log) {
				directives = "rotate 9;nocreate"
			}
			for round := range 6 {
				request(120)
				// Rounds 2 and 3 happen while the reader is stopped.
				if round < 2 || round > 3 {
					s.await(len(want))
				}
				if round == 1 {
					s.stop()
				}
				time.Sleep(2 * stampLag)
				r.logrotate(log, directives)
				request(7) // into the renamed file
				r.must(server.Signal(syscall.SIGUSR1))
				r.eventually("a new log", func() bool {
					_, err := os.Stat(r.path(log))
					return err == nil
				})
				if round == 3 {
					s.start()
				}
			}
			s.await(len(want))
			s.run(100 * time.Millisecond).want(strings.Join(want, " "))
		})
	}
}

// wantInFile checks each column of a file, whose values are given in the order of the rows.
func (r *rig) wantInFile(o spec.Options, rows int, want map[batch.Field]string) {
	r.Helper()
	o["follow"] = "true"
	for field, values := range want {
		s := r.openAs(field.Name, spec.Source{Name: "s", Columns: batch.Schema{field}, Options: o})
		s.until(field.Name, func() bool { return len(s.values)+len(s.rejects) >= rows })
		s.want(values)
	}
}

func textColumn(name string) batch.Field { return batch.Field{Name: name, Type: batch.Text} }

func TestNginxLogFormat(t *testing.T) {
	const directive = `log_format wide '$remote_addr [$time_local] $request $status $scheme://$host$request_uri $uri$is_args$args '
		'$http_user_agent $upstream_addr $upstream_status $upstream_response_time';`
	r := newRig(t)
	address, _ := r.nginx(directive + fmt.Sprintf(`upstream pool { server %s; server ADDRESS backup; }
		server { listen ADDRESS; access_log access.log wide; location / { proxy_pass http://pool/behind; }
			location /behind { access_log off; return 204; } }`, freeAddress(t)))
	r.say(address, "GET /a?b=1 HTTP/1.0\r\nHost: example.com\r\nUser-Agent: M/5 (X, \"é\") 1\r\n\r\n")
	r.say(address, "GET /c HTTP/1.0\r\nHost: example.org\r\n\r\n")
	r.say(address, "\x16\x03\x01\r\n\r\n")
	r.wantInFile(options("path", "access.log", "log_format", directive), 3, map[batch.Field]string{
		textColumn("path"): "/a?b=1 /c ", textColumn("status"): "204 204 400", textColumn("request_uri"): "/a?b=1 /c ",
		textColumn("host"): "example.com example.org ", textColumn("uri"): "/a /c ", textColumn("args"): "b=1  ",
		textColumn("http_user_agent"): `M/5 (X, "é") 1  `, textColumn("upstream_status"): "502, 204 204 ",
		{Name: "upstream_status", Type: batch.BigInt}: "204 204 0",
	})
}

func TestRsyslog(t *testing.T) {
	r, address := newNode(t), freeAddress(t)
	const forward = `action(type="omfwd" target="127.0.0.1" port="%d" template="RSYSLOG_%sFormat" %s)`
	var actions []string
	var taps []*tap
	listen := func(column string, o ...string) {
		source := spec.Source{Name: fmt.Sprint("s", len(taps)), Columns: batch.Schema{textColumn(column)}, Options: options(append(o, "format", "syslog")...)}
		taps = append(taps, r.openAs(source.Name, source).connected())
	}
	for _, template := range []string{"File", "TraditionalFile", "SyslogProtocol23"} {
		actions = append(actions, fmt.Sprintf(`action(type="omfile" file=%q template="RSYSLOG_%sFormat")`, r.path(template), template))
	}
	for _, way := range [][3]string{
		{"tcp", "TraditionalForward", `protocol="tcp"`}, {"tcp", "SyslogProtocol23", `protocol="tcp" TCP_Framing="octet-counted"`}, {"udp", "Forward", ""},
	} {
		to := freeAddress(t)
		listen("appname", "connector", "socket", "mode", way[0], "address", to)
		actions = append(actions, fmt.Sprintf(forward, portOf(to), way[1], way[2]))
	}
	r.add("rsyslog.conf", fmt.Sprintf(`global(workDirectory=%q net.enableDNS="off") module(load="imtcp")
		input(type="imtcp" address="127.0.0.1" port="%d" ruleset="all") ruleset(name="all") { %s }
		action(type="omfile" file=%q)`, r.dir, portOf(address), strings.Join(actions, "\n"), r.path("own")))
	r.daemon(address, r.tool("rsyslogd", "-n", "-f", r.path("rsyslog.conf"), "-i", r.path("rsyslog.pid")))
	conn, err := net.Dial("tcp", address)
	r.must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, "<38>Mar  1 10:00:00 192.0.2.1 sshd[42]: opened\n"+
		`<14>1 2026-03-01T10:00:01Z GW pump 7 - [origin ip="a" ip="b"] started`+"\n"+
		"<187>52: *Mar  1 10:00:02.123: %LINK-3-UPDOWN: down\n")
	r.must(err)
	// In RFC 5424, rsyslog itself gives Cisco's counter as the program.
	for i, s := range taps {
		s.await(3)
		s.want("sshd pump " + []string{"%LINK-3-UPDOWN", "52", "%LINK-3-UPDOWN"}[i])
	}
	for _, name := range []string{"File", "TraditionalFile"} {
		r.wantInFile(options("path", name, "format", "syslog"), 3, map[batch.Field]string{
			textColumn("hostname"): "192.0.2.1 GW 127.0.0.1", textColumn("appname"): "sshd pump %LINK-3-UPDOWN",
			textColumn("procid"): "42 7 ", textColumn("message"): "opened started down",
		})
		source, err := Check(spec.Source{Name: "s", Options: options("path", name)}, Defaults{})
		r.must(err)
		if found, err := r.hub.Detect(t.Context(), source); err != nil || found.Source.Options["format"] != "syslog" {
			t.Errorf("%s is detected as %s: %v", name, found.Source.Options["format"], err)
		}
	}
	r.wantInFile(options("path", "SyslogProtocol23", "format", "syslog"), 3, map[batch.Field]string{
		textColumn("severity"): "info info err", textColumn("structured_data"): ` {"origin":{"ip":["a","b"]}} `,
	})
}
