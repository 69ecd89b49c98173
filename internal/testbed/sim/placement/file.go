package placement

// queriesFile is the input of weir place.
type queriesFile struct {
	Queries []fileQuery `json:"queries"`
	Nodes   []fileNode  `json:"nodes"`
	Links   []fileLink  `json:"links"`
}

type fileQuery struct {
	Name      string         `json:"name"`
	Operators []fileOperator `json:"operators"`
	Streams   []fileStream   `json:"streams"`
	MaxDelay  string         `json:"max_delay"`
}

type fileOperator struct {
	Name    string            `json:"name"`
	Node    string            `json:"node"`
	Within  map[string]string `json:"within"`
	Allowed []string          `json:"allowed"`
	Demand  float64           `json:"demand"`
}

type fileStream struct {
	From string   `json:"from"`
	To   string   `json:"to"`
	Rate *float64 `json:"rate"`
}

type fileNode struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels"`
	Capacity *float64          `json:"capacity"`
	Load     float64           `json:"load"`
}

type fileLink struct {
	Between   []string `json:"between"`
	Bandwidth string   `json:"bandwidth"`
}
