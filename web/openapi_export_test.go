package web

// Patterns returns the API's route table.
func Patterns() (patterns []string) {
	for _, each := range new(server).routes() {
		patterns = append(patterns, each.pattern)
	}
	return patterns
}
