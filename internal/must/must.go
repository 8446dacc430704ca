// Package must is for tests and sample data, where an error is a mistake in the code itself.
package must

// Get returns value, or panics with err.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
