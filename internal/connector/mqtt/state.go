package mqtt

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/wire"
)

// stateVersion is the first byte of a stored state. The first version had none, and began with 0 or 1.
const stateVersion = 2

// session is what a source knows of its session on the broker.
type session struct {
	url string
	// version is the session's, or 0 if there is none yet. No standard says that a session carries over to another.
	version version
	// topics has the filters that the session may be subscribed to.
	topics []string
	// subscribed says that messages are expected, until a gap has been reported. Then queued says that the broker keeps
	// them all while the node is away, which it does not at QoS 0.
	subscribed, queued bool

	// A broker sends its retained messages at every subscription. Those taken are known by a hash, until a message comes
	// as it is published. That one may come again as a retained one, so from the next connection on none is taken that
	// matches a filter in live.
	live     []string
	retained map[uint64]bool
}

// loadState takes from the source what a state of the first version leaves unsaid.
func (f *feed) loadState(data []byte, topic string) *session {
	s := &session{url: f.url, retained: map[uint64]bool{}}
	if data == nil {
		return s
	}
	r := wire.Reader{Data: data}
	if first := r.Byte(); first < stateVersion {
		s.version, s.topics, s.subscribed, s.queued = mqtt311, []string{topic}, true, f.qos > 0
		if first == 1 {
			s.live = []string{topic}
		}
	} else {
		s.url, s.version, s.subscribed, s.queued = r.Text(), version(r.Byte()), r.Bool(), r.Bool()
		for _, list := range []*[]string{&s.topics, &s.live} {
			for range r.Count() {
				*list = append(*list, r.Text())
			}
		}
	}
	for len(r.Data) > 0 && r.Err() == nil {
		s.retained[r.Uint()] = true
	}
	return s
}

func (s *session) save() []byte {
	w := wire.Writer{Data: []byte{stateVersion}}
	w.Text(s.url)
	w.Byte(byte(s.version))
	w.Bool(s.subscribed)
	w.Bool(s.queued)
	for _, list := range [][]string{s.topics, s.live} {
		w.Count(len(list))
		for _, topic := range list {
			w.Text(topic)
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(s.retained)) {
		w.Uint(hash)
	}
	return w.Data
}

// except returns the session's filters other than those given.
func (s *session) except(topics ...string) []string {
	return slices.DeleteFunc(slices.Clone(s.topics), func(topic string) bool { return slices.Contains(topics, topic) })
}

// take reports whether a message is new, and whether it has changed the state. wasLive is live as of connecting.
func (s *session) take(m *packets.Publish, wasLive []string) (isNew, changed bool) {
	if m.Retain {
		hash := fnv.New64a()
		fmt.Fprintf(hash, "%s\x00%s", m.Topic, m.Payload)
		if s.retained[hash.Sum64()] || slices.ContainsFunc(wasLive, func(filter string) bool { return covers(filter, m.Topic) }) {
			return false, false
		}
		s.retained[hash.Sum64()] = true
		return true, true
	}
	if m.QoS == 0 && s.queued {
		s.queued, changed = false, true
	}
	if !slices.Equal(s.live, s.topics) {
		s.live, changed = slices.Clone(s.topics), true
	}
	return true, changed
}

// covers reports whether a filter matches a topic, or all that another filter does.
func covers(filter, other string) bool {
	wanted, levels := strings.Split(filter, "/"), strings.Split(other, "/")
	for i, want := range wanted {
		if want == "#" {
			return true
		} else if i == len(levels) || levels[i] == "#" || want != "+" && want != levels[i] {
			return false
		}
	}
	return len(wanted) == len(levels)
}
