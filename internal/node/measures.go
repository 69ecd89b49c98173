package node

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector/registered"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/status"
)

// peersPerRound is how many peers a node pings at a time. On a larger overlay they take turns.
const peersPerRound = 32

// measurement is a row of any of the built-in sources. Each source reads the columns that it has.
type measurement struct {
	Time      time.Time `json:"time"`
	Node      string    `json:"node"`
	Peer      string    `json:"peer"`
	RTTMS     *float64  `json:"rtt_ms"`
	PeerState string    `json:"peer_state"`

	CPU          float64 `json:"cpu"`
	Tasks        int     `json:"tasks"`
	BacklogBytes int64   `json:"backlog_bytes"`
	SentRate     float64 `json:"sent_bytes_per_s"`
	ReceivedRate float64 `json:"received_bytes_per_s"`

	Query   string  `json:"query"`
	Relayed bool    `json:"relayed"`
	Bytes   int64   `json:"bytes"`
	Rate    float64 `json:"bytes_per_s"`
}

// gauge returns one round's rows. Rates are over the given seconds since its last call, or since it was made.
type gauge func(ctx context.Context, seconds float64) []measurement

// measure returns a source of this node's own measurements. Nothing is measured unless a query reads it.
func (n *Node) measure(what string, every time.Duration) extension.Source {
	return func(ctx context.Context, in extension.Input) error {
		take := map[string]func() gauge{registered.RoundTrips: n.roundTripGauge, registered.Load: n.loadGauge, registered.Links: n.linkGauge}[what]()
		tick := time.NewTicker(every)
		defer tick.Stop()
		for last := time.Now(); ; {
			select {
			case <-tick.C:
			case <-ctx.Done():
				return ctx.Err()
			}
			began := time.Now()
			rows := take(ctx, began.Sub(last).Seconds())
			last = began
			stamp := time.Now().UTC().Truncate(time.Millisecond)
			for _, row := range rows {
				row.Time, row.Node = stamp, n.name
				message, err := json.Marshal(row)
				if err == nil {
					err = in.Emit(message, nil)
				}
				if err != nil {
					return err
				}
			}
		}
	}
}

func (n *Node) roundTripGauge() gauge {
	turn := 0
	return func(ctx context.Context, _ float64) []measurement {
		peers := slices.DeleteFunc(n.members.Members(), func(m membership.Member) bool { return m.Name == n.name || m.State == membership.Left })
		var rows []measurement
		var pairs [][2]string
		for range min(len(peers), peersPerRound) {
			peer := peers[turn%len(peers)]
			rows, pairs = append(rows, measurement{Peer: peer.Name, PeerState: string(peer.State)}), append(pairs, [2]string{n.name, peer.Name})
			turn++
		}
		for i, rtt := range n.members.Measure(ctx, pairs) {
			if rtt > 0 {
				rows[i].RTTMS = new(status.Milliseconds(rtt))
			}
		}
		return rows
	}
}

func (n *Node) loadGauge() gauge {
	sentBefore, receivedBefore := n.transport.Traffic()
	return func(_ context.Context, seconds float64) []measurement {
		sent, received := n.transport.Traffic()
		report := n.Report(false)
		row := measurement{CPU: report.Load, SentRate: float64(sent-sentBefore) / seconds, ReceivedRate: float64(received-receivedBefore) / seconds}
		sentBefore, receivedBefore = sent, received
		for _, q := range report.Queries {
			if row.Tasks += len(q.Sources) + len(q.RunningMerges()); q.Home != nil {
				row.Tasks++
			}
			for _, source := range q.Sources {
				row.BacklogBytes += source.Backlog
			}
		}
		return []measurement{row}
	}
}

func (n *Node) linkGauge() gauge {
	var before map[link.Traffic]int64
	take := func(_ context.Context, seconds float64) (rows []measurement) {
		totals := map[link.Traffic]int64{}
		for _, t := range n.tasks.Links.Traffic() {
			total := t.Bytes
			t.Bytes = 0
			if totals[t] = total; total > before[t] && t.Query != "" {
				bytes := total - before[t]
				rows = append(rows, measurement{Peer: t.To, Query: t.Query, Relayed: t.Relayed, Bytes: bytes, Rate: float64(bytes) / seconds})
			}
		}
		before = totals
		return rows
	}
	take(n.ctx, 1)
	return take
}
