package format

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// workload is a block of a service's log, and the three columns that a query reads from it.
type workload struct{ name, options, columns, header, line string }

// The arguments of a line are the time, a host, an item, a size, a status, a latency, a user, a client and a log time.
func workloads() []workload {
	const columns = "ts TIMESTAMP, host TEXT, status BIGINT"
	const header = "ts,level,host,method,path,bytes,status,latency_ms,user,msg\n"
	return []workload{
		{"json", "json", columns, "", `{"ts":"%s","level":"info","host":"edge-%03d","method":"GET","path":"/api/v1/items/%d","bytes":%d,` +
			`"status":%d,"latency_ms":%.2f,"user":"u%06d","msg":"request completed for client %016[8]x"}`},
		{"csv", "csv", columns, header, `%s,info,edge-%03d,GET,/api/v1/items/%d,%d,%d,%.2f,u%06d,request completed for client %016[8]x`},
		{"quoted csv", "csv", columns, header, `"%s","info","edge-%03d","GET","/api/v1/items/%d",%d,%d,%.2f,"u%06d","request completed for client %016[8]x"`},
		{"logfmt", "logfmt", columns, "", `ts=%s level=info host=edge-%03d method=GET path=/api/v1/items/%d bytes=%d status=%d latency_ms=%.2f ` +
			`user=u%06d msg="request completed for client %016[8]x"`},
		{"combined", "combined", "", "", `192.0.2.%[2]d - - [%[9]s] "GET /api/v1/items/%[3]d HTTP/1.1" %[5]d %[4]d "https://example.com/%[7]d" ` +
			`"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36"`},
		{"syslog", "syslog", "", "", `<165>1 %s edge-%03d api %d - - request completed for client %016[8]x`},
		{"structured data", "syslog", "time TIMESTAMP, structured_data JSON", "", `<165>1 %s edge-%03d api %d - [m@1 size="%d" status="%d" ms="%.0[6]f"] completed`},
		{"rsyslog", "syslog", "", "", `%s edge-%03d api[%d]: request completed for client %016[8]x`},
		{"bsd", "syslog", "", "", `Dec 31 10:00:00 edge-%03[2]d api[%d]: request completed for client %016[8]x`},
		{"nginx", `log_format=$remote_addr [$time_local] "$request" $status $body_bytes_sent $upstream_status $request_time`, "", "",
			`192.0.2.%[2]d [%[9]s] "GET /api/v1/items/%[3]d HTTP/1.1" %[5]d %[4]d %[5]d %.3[6]f`},
	}
}

const workloadRows = 4000

func (w workload) input() []byte {
	random, input := rand.New(rand.NewPCG(1, 2)), []byte(w.header)
	for i := range workloadRows {
		at := testNow.Add(time.Duration(i) * 10 * time.Millisecond)
		input = fmt.Appendf(input, w.line+"\n", at.Format(time.RFC3339), random.IntN(100), random.IntN(9999), random.IntN(50000),
			200+300*(random.IntN(10)/9), random.Float64()*300, random.IntN(1e6), random.Uint64(), at.Format("02/Jan/2006:15:04:05 -0700"))
	}
	return input
}

// prepare returns a function that cuts and decodes the workload's block, and the block's size.
func (w workload) prepare(t testing.TB) (func(), int) {
	f, columns, input := formatOf(t, w.options), schemaOf(w.columns), w.input()
	var needed []bool
	if columns == nil {
		columns = f.Columns()
		for _, column := range columns {
			needed = append(needed, slices.Contains([]string{"time", "time_local", "remote_addr", "status", "hostname", "severity"}, column.Name))
		}
	}
	l, err := f.Begin(input, true, columns)
	if err != nil {
		t.Fatal(err)
	}
	d, out, block := f.NewDecoder(columns, needed), &batch.Chunk{}, input[l.Offset:]
	return func() {
		Reset(out)
		if d.Decode(out, l, block[:f.Cut(l, block, false)], 1, testNow); out.Rows.Len != workloadRows {
			t.Fatalf("%d rows; %v", out.Rows.Len, out.Rejects[0])
		}
	}, len(block)
}

func TestNoAllocationPerRow(t *testing.T) {
	for _, w := range workloads() {
		decode, _ := w.prepare(t)
		if n := testing.AllocsPerRun(2, decode); n > 4 {
			t.Errorf("%s: %v allocations for %d rows", w.name, n, workloadRows)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			decode, size := w.prepare(b)
			b.SetBytes(int64(size))
			for b.Loop() {
				decode()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*workloadRows), "ns/row")
		})
	}
}

func BenchmarkSurvey(b *testing.B) {
	for _, w := range workloads() {
		if w.columns == "" {
			continue
		}
		b.Run(w.name, func(b *testing.B) {
			f, input := formatOf(b, w.options), w.input()
			l, err := f.Begin(input, true, nil)
			if err != nil {
				b.Fatal(err)
			}
			for d := f.NewSurveyor(); b.Loop(); {
				d.Decode(&batch.Chunk{}, l, input[l.Offset:], 1, testNow)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*workloadRows), "ns/row")
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	schema := schemaOf("ts TIMESTAMP, host TEXT, status BIGINT, latency DOUBLE")
	rows := batch.New(schema)
	for ; rows.Len < workloadRows; rows.Len++ {
		rows.Columns[0].AppendInt(testNow.UnixNano() + int64(rows.Len)*1e7)
		rows.Columns[1].AppendString("edge-042.example.com")
		rows.Columns[2].AppendInt(200)
		rows.Columns[3].AppendFloat(float64(rows.Len) / 100)
	}
	for _, name := range []string{"json", "csv"} {
		b.Run(name, func(b *testing.B) {
			e := NewEncoder(name, schema)
			var out []byte
			for b.Loop() {
				out = e.Append(out[:0], rows)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*workloadRows), "ns/row")
		})
	}
}
