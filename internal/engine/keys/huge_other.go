//go:build !linux

package keys

func useHugePages[T any](values []T) []T { return values }
