package connectors

// Names returns those of all sources and all sinks.
func Names() (ofSources, ofSinks []string) {
	for _, c := range sources() {
		ofSources = append(ofSources, c.Name)
	}
	for _, c := range sinks() {
		ofSinks = append(ofSinks, c.name)
	}
	return ofSources, ofSinks
}
