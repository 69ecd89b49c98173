// Package xslices has what the standard package slices lacks.
package xslices

import "slices"

// Map returns what f gives for each item, in order.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Gather returns the items at the given places.
func Gather[T any, I int | int32](items []T, places []I) []T {
	gathered := make([]T, len(places))
	for i, place := range places {
		gathered[i] = items[place]
	}
	return gathered
}

// Find returns the first item that matches, if any does.
func Find[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}

// All reports whether every item matches.
func All[T any](items []T, match func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !match(item) })
}

// Without returns a copy that lacks the items that match.
func Without[T any](items []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), match)
}

// Sum adds up what f gives for each item.
func Sum[T any](items []T, f func(T) int) (sum int) {
	for _, item := range items {
		sum += f(item)
	}
	return sum
}
